// Counts the program's threads inside CUDA calls, and can watch for new ones or hold them.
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
  void reset() { working_ = waiting_ = threads_ = 0; }
  void add_thread() { ++threads_; }

  // A call that only waits for the GPU may last for ever, and disturbs nothing.
  void enter(bool only_waits) {
    std::atomic<int>& count = only_waits ? waiting_ : working_;
    ++count;
    if (__builtin_expect(door_ == kOpen, true) || pthread_equal(keeper_, pthread_self())) return;
    has_seen_call_ = true;
    for (const uint64_t deadline = host->now() + kLongestHoldNs;
         door_ == kClosed && host->now() < deadline; ++count) {
      --count;
      usleep(kPollUs);
    }
  }

  // For a call that is too short to count or to hold.
  void pass() {
    if (door_ != kOpen) has_seen_call_ = true;
  }

  void leave(bool only_waits) { --(only_waits ? waiting_ : working_); }

  // Whether the other threads leave CUDA alone while this one stands still. Those that work in turn
  // with it do, as PyTorch's autograd threads; they will not come while it finalises CUPTI either.
  bool do_others_rest() {
    if (threads_ <= 1) return true;
    keeper_ = pthread_self();
    has_seen_call_ = false;
    door_ = kWatched;
    const uint64_t start = host->now();
    uint64_t last_call = start;
    while (host->now() < last_call + kRestNs && last_call < start + 2 * kRestNs) {
      usleep(kPollUs);
      if (has_seen_call_.exchange(false) || working_ > 0 || waiting_ > 0) last_call = host->now();
    }
    door_ = kOpen;
    return last_call < start + 2 * kRestNs;
  }

  // Runs `action` while no thread works in CUDA, unless that takes too long to come about.
  template <class Action>
  bool with_threads_held(Action action, uint64_t patience = kPatienceNs) {
    const uint64_t start = host->now();
    if (start < next_try_) return false;
    bool is_quiet = false;
    with_door_closed([&] {
      while (working_ > 0 && host->now() < start + patience) usleep(kPollUs);
      if ((is_quiet = working_ <= 0)) action();
    });
    if (!is_quiet) next_try_ = start + 20 * kPatienceNs;
    return is_quiet;
  }

  // Other threads wait at the start of their next call until `action` is done.
  template <class Action>
  void with_door_closed(Action action) {
    struct Opener {
      std::atomic<Door>& door;
      ~Opener() { door = kOpen; }
    } even_if_it_throws{door_};
    keeper_ = pthread_self();
    door_ = kClosed;
    action();
  }

 private:
  enum Door { kOpen, kWatched, kClosed };
  static constexpr uint64_t kRestNs = 10'000'000;
  static constexpr uint64_t kPatienceNs = 5'000'000, kLongestHoldNs = 3'000'000'000;
  static constexpr useconds_t kPollUs = 50;
  std::atomic<int> working_{0}, waiting_{0}, threads_{0};
  std::atomic<Door> door_{kOpen};
  std::atomic<pthread_t> keeper_{};
  std::atomic<bool> has_seen_call_{false};
  uint64_t next_try_ = 0;
};

inline Traffic traffic;

}  // namespace gputap::cuda
