// Records calls of HIP and RCCL, whether the SDK or HIP's hook reports them.
#pragma once

#include "backends/call_plan.h"
#include "rocm/state.h"

namespace gputap::rocm::calls {

struct Plan : CallPlan {
  enum Effect { kNone, kCreatesStream, kDestroysStream, kUnloadsCode, kResetsDevice };
  Effect effect;
  bool is_rccl, is_noise, is_per_thread;
  bool launches_by_address, grid_counts_items;
  uint32_t direction;  // of a copy whose name says so
  const Field *function, *grid, *block, *shared_bytes, *flags, *priority;
  const Field *copy_kind, *source, *target, *bytes, *rows;
};

// The plans of one source of calls, by its number for each.
class Plans {
 public:
  template <class Make>
  Plan* find(uint32_t operation, Make make) {
    if (operation >= kMaxOperations) return nullptr;
    Plan* plan = plans_[operation].load(std::memory_order_acquire);
    if (plan) return plan;
    Plan* made = make();
    if (plans_[operation].compare_exchange_strong(plan, made)) return made;
    delete made;
    return plan;
  }

 private:
  static constexpr uint32_t kMaxOperations = 2048;
  std::atomic<Plan*> plans_[kMaxOperations];
};

// `fields` may be null.
Plan* make_plan(std::string_view name, const Field* fields);

struct ThreadCalls {
  bool is_in_hip;  // HIP's nested calls, and ours, are left out
  uint32_t rccl_depth;
  uint64_t correlation_id;  // of the open call, if it issues work
};
extern thread_local ThreadCalls this_thread;

// Whether to trace this call. If so, `enter` and `leave` must follow.
bool should_trace(const Plan& plan);
Token enter(Plan& plan, const void* parameters, uint64_t vendor_id);
// `result` is null where it is not reported.
void leave(const Plan& plan, const void* parameters, Token token, const int32_t* result);

// With these, a launch names its kernel before that has run.
void find_kernel_names(void* hip);

}  // namespace gputap::rocm::calls
