// Calls and marker ranges. Each lives in a shared frame while open, and becomes a record at its
// end.
#pragma once

#include "agent/state.h"

namespace gputap::agent {

Token enter(const wire::Call* call);
wire::Call* open_call(Token token);
void leave(Token token);

void push_range(uint32_t scope, const char* name, const MarkerArgument* arguments, int count);
void pop_range(uint32_t scope);
Token start_range(const char* name, const MarkerArgument* arguments, int count);
void mark(const char* name, const MarkerArgument* arguments, int count);

// At a thread's end: sends the ranges that it left open, and gives back its frames.
void release_frames(Thread& thread);

}  // namespace gputap::agent
