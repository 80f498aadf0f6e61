// The thread `gputap-agent`. It takes no lock of the program and calls no vendor code, so it can
// always answer a collector, and stop a recording whose collector has died.
#pragma once

namespace gputap::agent {

void* run_control_thread(void*);

}  // namespace gputap::agent
