// Gets the SDK to take us as a tool. It does that once in the life of a process.
#pragma once

#include <string>

namespace gputap::rocm::sdk {

// Under `run` and `run --standby`, as one of ROCm's runtimes is about to offer itself to tools.
void start_before(const std::string& runtime);
// At an attach: by AMD's attach if the program is prepared for that, or else by a late start.
// With `can_wait`, HIP's first use will bring the better start above.
void start_in_running_program(bool can_wait);
// Ends AMD's attach, if that is how we came.
void detach();
// For good, since no later recording can tell whether the work that was left has ended.
void stay_attached();

bool is_started();
std::string why_not_started();
// How it was started, and what that way cannot see.
std::string describe_way();

}  // namespace gputap::rocm::sdk
