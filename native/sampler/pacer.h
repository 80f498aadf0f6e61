// Predicts when the next sample will be ready, so that the kernel need not wake us for it.
#pragma once

#include <algorithm>
#include <deque>

#include "sampler/clock.h"

namespace gputap::sampler {

class Pacer {
 public:
  explicit Pacer(uint64_t period_ns) : period_ns_(period_ns) {}

  // In time order. A thread that keeps running is sampled again one period later.
  void on_sample(uint64_t time) {
    due_.push_back(time + period_ns_ + kLagNs);
    latest_ = time;
  }

  // UINT64_MAX if none is expected.
  uint64_t due(uint64_t time) {
    while (!due_.empty() && due_.front() <= time) due_.pop_front();
    return due_.empty() ? UINT64_MAX : due_.front();
  }

  // When to poll, at rates where the kernel does not wake us for each sample.
  uint64_t next(uint64_t time) {
    // The samples of a thread that sleeps intermittently cannot be predicted.
    const uint64_t fallback = time + (time < latest_ + kIdleNs ? kGapNs : period_ns_);
    return std::min(due(time), fallback);
  }

 private:
  static constexpr uint64_t kLagNs = 20'000, kGapNs = 350'000, kIdleNs = 100 * kMillisecond;

  uint64_t period_ns_, latest_ = 0;
  std::deque<uint64_t> due_;
};

}  // namespace gputap::sampler
