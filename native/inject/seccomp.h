// Makes sure that a thread's seccomp filters do not kill it for what the stub and the agent do.
#pragma once

namespace gputap::inject {

// Throws an Outcome if they might. The thread must be stopped under ptrace.
void check_seccomp(int tid);

}  // namespace gputap::inject
