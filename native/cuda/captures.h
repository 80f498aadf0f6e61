// Follows which streams are being captured into a graph. Asking CUDA could break the capture.
#pragma once

#include "cuda/plans.h"

namespace gputap::cuda::captures {

void forget();
bool any();
// Call as each outermost call ends. Says whether the call went into a capture.
bool follow(const Plan& plan, const void* parameters, bool succeeded, bool made_node);

}  // namespace gputap::cuda::captures
