// Begins, pauses and ends the one recording that a process may have.
#pragma once

#include "agent/state.h"

namespace gputap::agent {

// Makes the shared memory, and returns its descriptor or -1. Nothing is recorded yet.
int prepare_recording(const char* options, wire::Region** region);
void begin_recording(wire::Region* region, bool is_launched);
// Threads stop writing. The memory stays for the collector.
void cut_off_recording();
void end_recording(wire::Region* region);
void discard_region(wire::Region* region);

int make_sealed_memory(const char* name, size_t size);
const char* find_option(const char* options, const char* name);
const char* option(const char* name);

// Resumes or pauses, and waits until the back ends have followed.
void set_gate(Thread& thread, bool is_open);
void request_capture(bool on);

}  // namespace gputap::agent
