// Follows which streams are being captured into a graph. Asking could break the capture.
#pragma once

#include "backends/call_plan.h"

namespace gputap::backends::captures {

inline std::atomic<bool> is_active;

void forget();
bool update(const CallPlan& plan, const void* parameters, bool succeeded, bool made_node);

inline bool any() { return is_active.load(std::memory_order_relaxed); }

// Call as each outermost call ends. Says whether the call went into a capture.
inline bool follow(const CallPlan& plan, const void* parameters, bool succeeded, bool made_node) {
  made_node = made_node && (plan.role == CallPlan::kLaunch || plan.role == CallPlan::kTransfer);
  return (any() || made_node || plan.role == CallPlan::kBeginCapture) &&
         update(plan, parameters, succeeded, made_node);
}

}  // namespace gputap::backends::captures
