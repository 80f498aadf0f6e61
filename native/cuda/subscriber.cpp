#include "cuda/subscriber.h"

#include <vector>

#include "cuda/api_call_gate.h"
#include "cuda/calls.h"
#include "cuda/controller.h"
#include "cuda/plans.h"

namespace gputap::cuda::subscriber {
namespace {

constexpr auto kDriver = CUPTI_CB_DOMAIN_DRIVER_API, kRuntime = CUPTI_CB_DOMAIN_RUNTIME_API;

CUpti_SubscriberHandle handle;
// Until when a call that we see begin may have been miscounted. Zero while its callback is off.
std::atomic<uint64_t> unsettled_until[2][kMostCallbackIds];

std::atomic<uint64_t>& state_of(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  return unsettled_until[domain == kRuntime][id];
}

std::vector<CUpti_CallbackId> still_disabled(CUpti_CallbackDomain domain, bool with_noise) {
  std::vector<CUpti_CallbackId> ids;
  const char* name;
  for (CUpti_CallbackId id = 1; id < kMostCallbackIds; ++id)
    if (!state_of(domain, id) && cupti.GetCallbackName(domain, id, &name) == CUPTI_SUCCESS &&
        (with_noise || !is_noise(plain_name(name))))
      ids.push_back(id);
  return ids;
}

void enable(CUpti_CallbackDomain domain, const std::vector<CUpti_CallbackId>& ids) {
  for (const CUpti_CallbackId id : ids) {
    state_of(domain, id) = UINT64_MAX;
    cupti.EnableCallback(1, handle, domain, id);
    state_of(domain, id) = host->now() + timing::kCountToCallback;
  }
}

void enable_api_callbacks(Choice choice) {
  enable(kDriver, still_disabled(kDriver, choice.driver_noise));
  const std::vector<CUpti_CallbackId> ids = still_disabled(kRuntime, choice.runtime_noise);
  if (ids.empty() || !choice.is_late) return enable(kRuntime, ids);
  // Driver calls have no such count, so threads can wait in them. The runtime calls around those
  // began unreported, and end so.
  gate.with_gate_closed([&] {
    timing::sleep(timing::kThreadsGather);
    is_enabling_runtime_callbacks = true;
    enable(kRuntime, ids);
    timing::sleep(timing::kCountToCallback);
    is_enabling_runtime_callbacks = false;
  });
}

void enable_resources(bool on, std::initializer_list<CUpti_CallbackId> ids) {
  for (const CUpti_CallbackId id : ids)
    cupti.EnableCallback(on, handle, CUPTI_CB_DOMAIN_RESOURCE, id);
}

// A dormant CUPTI would go on intercepting these calls.
void disable_noise() {
  const char* name;
  for (const CUpti_CallbackDomain domain : {kRuntime, kDriver})
    for (CUpti_CallbackId id = 1; id < kMostCallbackIds; ++id)
      if (state_of(domain, id) && cupti.GetCallbackName(domain, id, &name) == CUPTI_SUCCESS &&
          is_noise(plain_name(name)))
        cupti.EnableCallback(0, handle, domain, id);
}

std::string claim_cupti() {
  calls::begin_subscription();
  char holder[128] = "";
  // The size as of 13.0, which later releases take too.
  CUpti_SubscriberParams names{offsetof(CUpti_SubscriberParams, allowMultipleSubscribers),
                               "gputap",
                               holder,
                               sizeof holder - 1,
                               0,
                               {}};
  CUpti_SubscriberHandle made = nullptr;
  const CUptiResult result = cupti.Subscribe_v2
                                 ? cupti.Subscribe_v2(&made, calls::callback, nullptr, &names)
                                 : cupti.Subscribe(&made, calls::callback, nullptr);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
    return "another CUPTI client holds it (" +
           std::string(*holder ? holder : "such as Nsight, cuda-gdb or a framework's profiler") +
           "). torch.profiler keeps it after use, unless the program has TEARDOWN_CUPTI=1";
  if (result == CUPTI_ERROR_NOT_INITIALIZED)
    return "CUPTI does not start (" + explain(result) + "); it may be newer than the driver";
  if (result != CUPTI_SUCCESS) return "CUPTI refuses a subscriber: " + explain(result);
  handle = made;
  return {};
}

}  // namespace

std::string subscribe(Choice choice) {
  if (!handle)
    if (std::string problem = claim_cupti(); !problem.empty()) return problem;
  enable_api_callbacks(choice);
  enable_resources(
      true, {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
             CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED});
  cupti.EnableCallback(1, handle, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
  return {};
}

void enable_module_loads(bool on) {
  enable_resources(on,
                   {CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING});
}

void enable_module_profiled(bool on) {
  enable_resources(on, {CUPTI_CBID_RESOURCE_MODULE_PROFILED});
}

void disable_all_callbacks() { cupti.EnableAllDomains(0, handle); }

void unsubscribe() {
  disable_noise();
  // CUPTI frees the subscriber at once, even under a thread that is about to call it.
  disable_all_callbacks();
  gate.open();
  timing::sleep(timing::kCallbackReturnAfterMute);
  cupti.Unsubscribe(handle);
  reset();
}

void reset() {
  handle = nullptr;
  for (auto& domain : unsettled_until)
    for (std::atomic<uint64_t>& state : domain) state = 0;
}

void check_entry(CUpti_CallbackId id) {
  if (id < kMostCallbackIds && host->now() < state_of(kRuntime, id))
    controller::observe(life_cycle::Event::kCallMiscounted);
}

}  // namespace gputap::cuda::subscriber
