// The agent's start and end in a process.
#pragma once

#include "agent/state.h"

namespace gputap::agent {

// False where the agent stays passive: in a second copy of it, and see compatibility.h.
bool start_once();
// For the injector, which has read the process's seccomp filters and found them harmless.
void trust_seccomp_filters();
// Whether libc can be called, although the program may not have asked for us.
bool is_libc_ready();

enum class Stage { kNotConstructed, kWaitingForConstructors, kRunning };
Stage stage();
// Ends kWaitingForConstructors.
void on_libraries_constructed();

// Under `run --standby`, starts the threads through which an attach needs no ptrace.
void on_gpu_runtime();
void send_process_start(Thread& thread);

}  // namespace gputap::agent
