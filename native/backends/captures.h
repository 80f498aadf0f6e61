// Follows which streams are being captured into a graph. Asking could break the capture.
#pragma once

#include "backends/call_plan.h"

namespace gputap::backends::captures {

void forget();
bool any();
// Call as each outermost call ends. Says whether the call went into a capture.
bool follow(const CallPlan& plan, const void* parameters, bool succeeded, bool made_node);

}  // namespace gputap::backends::captures
