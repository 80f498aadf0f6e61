// How to record each CUDA call: worked out at its first use, then looked up without a lock.
#pragma once

#include <string_view>

#include "backends/call_plan.h"
#include "cuda/call_table.h"
#include "cuda/library.h"

namespace gputap::cuda {

constexpr uint32_t kMostCallbackIds = 2048;

struct Plan : CallPlan {
  bool is_runtime, is_noise;
  // Of a _ptsz call: where its stream argument is recorded, in which null means the per-thread one.
  int per_thread_stream_word = -1;
};

// Without its version and per-thread suffixes.
std::string_view plain_name(std::string_view name);
bool is_noise(std::string_view plain);

inline std::atomic<Plan*> plans[2][kMostCallbackIds];

Plan& add_plan(std::atomic<Plan*>& slot, CUpti_CallbackDomain domain, CUpti_CallbackId id);

inline Plan& plan_of(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (id >= kMostCallbackIds) id = 0;
  std::atomic<Plan*>& slot = plans[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id];
  Plan* plan = slot.load(std::memory_order_acquire);
  return __builtin_expect(plan != nullptr, true) ? *plan : add_plan(slot, domain, id);
}

}  // namespace gputap::cuda
