// How the agent finds the collector of `gputap run` (gputap/capture/launch/listener.py).
#pragma once

#include "agent/state.h"

namespace gputap::agent {

// Copies them, since a program may change its environment.
void read_launch_variables();
const char* launch_option(const char* name);
// Tries once for each process image. A child of a fork tries at its first record.
bool reach_collector();

// These tell the collector that this process is not recorded.
void report_unrecorded(const char* reason);
void report_seccomp_filter();

}  // namespace gputap::agent
