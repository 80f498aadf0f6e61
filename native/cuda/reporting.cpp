#include "cuda/reporting.h"

#include <vector>

#include "cuda/plans.h"
#include "cuda/traffic.h"

namespace gputap::cuda::reporting {
namespace {

constexpr auto kDriver = CUPTI_CB_DOMAIN_DRIVER_API, kRuntime = CUPTI_CB_DOMAIN_RUNTIME_API;
// For busy threads to come to their next driver call.
constexpr useconds_t kGatheringUs = 2000;
// From CUPTI's count to our callback, with a wide margin.
constexpr useconds_t kPassageUs = 50;

// Until when a call that we see begin may have been counted wrongly. Zero while it is off.
std::atomic<uint64_t> unsettled_until[2][kMostCallbackIds];

std::atomic<uint64_t>& state_of(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  return unsettled_until[domain == kRuntime][id];
}

std::vector<CUpti_CallbackId> still_off(CUpti_CallbackDomain domain, bool with_noise) {
  std::vector<CUpti_CallbackId> ids;
  const char* name;
  for (CUpti_CallbackId id = 1; id < kMostCallbackIds; ++id)
    if (!state_of(domain, id) && cupti.GetCallbackName(domain, id, &name) == CUPTI_SUCCESS &&
        (with_noise || !is_noise(plain_name(name))))
      ids.push_back(id);
  return ids;
}

void enable(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
            const std::vector<CUpti_CallbackId>& ids) {
  for (const CUpti_CallbackId id : ids) {
    state_of(domain, id) = UINT64_MAX;
    cupti.EnableCallback(1, subscriber, domain, id);
    state_of(domain, id) = host->now() + 1000 * kPassageUs;
  }
}

}  // namespace

void turn_on(CUpti_SubscriberHandle subscriber, Choice choice) {
  enable(subscriber, kDriver, still_off(kDriver, choice.driver_noise));
  const std::vector<CUpti_CallbackId> ids = still_off(kRuntime, choice.runtime_noise);
  if (ids.empty() || !choice.is_late) return enable(subscriber, kRuntime, ids);
  // Driver calls have no such count, so threads can wait in them. The runtime calls around those
  // began unreported, and end so.
  traffic.with_door_closed([&] {
    usleep(kGatheringUs);
    is_turning_on = true;
    enable(subscriber, kRuntime, ids);
    usleep(kPassageUs);
    is_turning_on = false;
  });
}

void turn_off_noise(CUpti_SubscriberHandle subscriber) {
  may_be_miscounted = true;
  const char* name;
  for (const CUpti_CallbackDomain domain : {kRuntime, kDriver})
    for (CUpti_CallbackId id = 1; id < kMostCallbackIds; ++id)
      if (state_of(domain, id) && cupti.GetCallbackName(domain, id, &name) == CUPTI_SUCCESS &&
          is_noise(plain_name(name)))
        cupti.EnableCallback(0, subscriber, domain, id);
}

void forget() {
  for (auto& domain : unsettled_until)
    for (std::atomic<uint64_t>& state : domain) state = 0;
}

void check_start(CUpti_CallbackId id) {
  if (id < kMostCallbackIds && host->now() < state_of(kRuntime, id)) may_be_miscounted = true;
}

}  // namespace gputap::cuda::reporting
