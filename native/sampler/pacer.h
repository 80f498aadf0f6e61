// Guesses when the next sample will be there, so that the kernel need not wake us for it.
#pragma once

#include <algorithm>
#include <deque>

#include "sampler/clock.h"

namespace gputap::sampler {

class Pacer {
 public:
  explicit Pacer(uint64_t period_ns) : period_ns_(period_ns) {}

  // In time order. A thread that keeps running is sampled again one period later.
  void saw_sample(uint64_t time) {
    due_.push_back(time + period_ns_ + kLagNs);
    latest_ = time;
  }

  // The end of time if none is expected.
  uint64_t due(uint64_t time) {
    while (!due_.empty() && due_.front() <= time) due_.pop_front();
    return due_.empty() ? UINT64_MAX : due_.front();
  }

  // When to look, at rates where the kernel wakes us for none.
  uint64_t next(uint64_t time) {
    // Nothing tells when a thread that waits now and then is due.
    const uint64_t anyway = time + (time < latest_ + kIdleNs ? kGapNs : period_ns_);
    return std::min(due(time), anyway);
  }

 private:
  static constexpr uint64_t kLagNs = 20'000, kGapNs = 350'000, kIdleNs = 100 * kMillisecond;

  uint64_t period_ns_, latest_ = 0;
  std::deque<uint64_t> due_;
};

}  // namespace gputap::sampler
