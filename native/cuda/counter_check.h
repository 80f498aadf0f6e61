// Asks the collector whether a GPU's performance counters are free.
//
// If another process holds them, no CUPTI call refuses to start PC sampling, and the program dies.
// The one call that tells is made outside the program. The caller holds the controller's lock.
#pragma once

#include <optional>

#include "cuda/library.h"

namespace gputap::cuda::counter_check {

// On a thread whose current context this is. Returns why not to sample, an empty text if the
// counters were free a moment ago, or nothing while the answer is awaited.
std::optional<std::string> poll(CUcontext context, bool waits);
void forget_request();

}  // namespace gputap::cuda::counter_check
