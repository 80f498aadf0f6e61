// Samples the GPUs' program counters. The configuration is fixed when the SDK starts.
#pragma once

#include <string>

#include "rocm/abi/sdk.h"

namespace gputap::rocm::sdk::pc_sampling {

// By the recording's options or, with no recording yet, by ROCP_GPUTAP_PC_SAMPLING.
bool is_requested(bool is_recorded);
// False if no GPU can be sampled.
bool configure(abi::Id context);
// In the place of `configure`.
void refuse(const char* reason);
bool is_configured();

// Why this recording cannot sample as it asks, or nothing.
std::string conflict();
// Tells this recording how each GPU is sampled, or why it is not.
void describe();

}  // namespace gputap::rocm::sdk::pc_sampling
