// Counts the program's threads inside CUDA calls, and can hold new ones at the door.
//
// Turning PC sampling on or off while another thread launches hangs the program. A held thread is
// inside a callback, so CUPTI must not be finalised meanwhile.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "cuda/library.h"

namespace gputap::cuda {

class Traffic {
 public:
  void reset() { working_ = waiting_ = 0; }

  // A call that only waits for the GPU may last for ever, and disturbs nothing.
  void enter(bool only_waits) {
    std::atomic<int>& count = only_waits ? waiting_ : working_;
    ++count;
    if (__builtin_expect(!is_closed_, true) || pthread_equal(holder_, pthread_self())) return;
    for (const uint64_t deadline = host->now() + kLongestHoldNs;
         is_closed_ && host->now() < deadline; ++count) {
      --count;
      usleep(kPollUs);
    }
  }

  void leave(bool only_waits) { --(only_waits ? waiting_ : working_); }

  bool is_empty() const { return working_ <= 0 && waiting_ <= 0; }

  // Runs `action` while no thread works in CUDA, unless that takes too long to come about.
  template <class Action>
  bool with_threads_held(Action action, uint64_t patience = kPatienceNs) {
    const uint64_t start = host->now();
    if (start < next_try_) return false;
    holder_ = pthread_self();
    is_closed_ = true;
    while (working_ > 0 && host->now() < start + patience) usleep(kPollUs);
    const bool is_quiet = working_ <= 0;
    if (is_quiet)
      action();
    else
      next_try_ = start + 20 * kPatienceNs;
    is_closed_ = false;
    return is_quiet;
  }

 private:
  static constexpr uint64_t kPatienceNs = 5'000'000, kLongestHoldNs = 3'000'000'000;
  static constexpr useconds_t kPollUs = 50;
  std::atomic<int> working_{0}, waiting_{0};
  std::atomic<bool> is_closed_{false};
  std::atomic<pthread_t> holder_{};
  uint64_t next_try_ = 0;
};

inline Traffic traffic;

}  // namespace gputap::cuda
