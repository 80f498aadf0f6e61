// Registers us as a tool with the SDK, which is possible once in a process.
#pragma once

#include <string>

namespace gputap::rocm::sdk {

// Under `run` and `run --standby`, as one of ROCm's runtimes is about to register with
// rocprofiler-register.
void start_before(const std::string& runtime);
// At an attach: by AMD's attach if the program is prepared for that, or else by a late start.
// With `can_wait`, it leaves that to `start_before` at HIP's first use, which sees more.
void start_in_running_program(bool can_wait);
// Ends AMD's attach, if that is how we were started.
void detach();
// Permanently, since no later recording can tell whether the work that was left has ended.
void stay_attached();

bool is_started();
bool is_late();
std::string why_not_started();
// How it was started, and what that mode cannot see.
std::string describe_start_mode();

}  // namespace gputap::rocm::sdk
