// The agent's start in a process, and how it finds the collector of `gputap run`.
#pragma once

#include "agent/state.h"

namespace gputap::agent {

// False in a second copy of the agent, which stays passive.
bool start_once();
// Tries once for each process image. A child of a fork tries at its first record.
bool reach_collector();
void send_process_start(Thread& thread);

}  // namespace gputap::agent
