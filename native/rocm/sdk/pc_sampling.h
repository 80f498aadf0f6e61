// Samples the GPUs' program counters. How is settled when the SDK starts, and cannot change.
#pragma once

#include <string>

#include "rocm/abi/sdk.h"

namespace gputap::rocm::sdk::pc_sampling {

// By the recording's options or, with no recording yet, by ROCP_GPUTAP_PC_SAMPLING.
bool is_asked(bool is_recorded);
// False if no GPU can be sampled.
bool configure(abi::Id context);
bool is_configured();

// Why this recording cannot sample as it asks, or nothing.
std::string conflict();
// Tells this recording how each GPU is sampled, or why it is not.
void describe();

}  // namespace gputap::rocm::sdk::pc_sampling
