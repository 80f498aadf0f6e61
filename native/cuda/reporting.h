// Turns CUPTI's reports of calls on and off, and knows when that may have spoilt its books.
//
// For each runtime function, CUPTI (13.0) adds its users and its calls under way in one count. A
// call that straddles the first user's coming or the last one's going leaves that count wrong. The
// function's handler then outlives cuptiFinalize, and writes to freed memory at the next start.
#pragma once

#include <atomic>

#include "cuda/library.h"

namespace gputap::cuda::reporting {

// For good: CUPTI must not be finalised in this process.
inline std::atomic<bool> may_be_miscounted;
inline std::atomic<bool> is_turning_on;

struct Choice {
  bool driver_noise, runtime_noise;
  bool is_late;  // else CUDA is starting, and calls wait for that anyway
};

// Leaves on what is on.
void turn_on(CUpti_SubscriberHandle subscriber, Choice choice);
// For a CUPTI that stays, and would go on intercepting these calls. Any call may straddle this.
void turn_off_noise(CUpti_SubscriberHandle subscriber);
void forget();
// For each runtime call that begins while `is_turning_on`.
void check_start(CUpti_CallbackId id);

}  // namespace gputap::cuda::reporting
