// Counts the program's threads inside CUDA calls, and can stop them in our callbacks.
//
// A thread is held at the entry of a call, or parked at its exit. Only a parked thread has finished
// its launch and left CUPTI's count of calls, so only such a thread may live through cuptiFinalize.
#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>

#include "cuda/timing.h"

namespace gputap::cuda {

class ApiCallGate {
 public:
  using Action = std::function<void()>;

  void reset() { working_ = waiting_ = threads_ = 0; }
  void add_thread() { ++threads_; }

  // A call that only waits for the GPU may last for ever, and disturbs nothing.
  void enter(bool only_waits) {
    ++count(only_waits);
    if (__builtin_expect(state_ != kOpen, false)) hold(only_waits);
  }

  void leave(bool only_waits, bool issued_work) {
    --count(only_waits);
    if (__builtin_expect(state_ != kOpen, false)) park(issued_work);
  }

  // Other threads wait at the entry of their next call until `action` is done.
  void with_gate_closed(const Action& action);
  // The same, once no thread works in CUDA. False, and nothing is done, if that takes too long.
  bool with_calls_held(const Action& action, uint64_t timeout = timing::kCallsEnd);
  // Runs `action` once the GPU is idle and every other thread is parked or idle, if that comes
  // about. `has_everyone` can ask for more threads, and is told whether the wait for them is over.
  bool when_quiescent(const std::function<bool()>& is_gpu_idle,
                      const std::function<bool(bool)>& has_everyone, const Action& action);
  bool has_calls_under_way() const { return working_ > 0 || waiting_ > 0; }
  // Lets the threads go before the end of an action.
  void open() { state_ = kOpen; }

 private:
  enum State { kOpen, kClosed, kParkingLaunches, kParkingAll };
  class Scope;

  std::atomic<int>& count(bool only_waits) { return only_waits ? waiting_ : working_; }
  bool is_owner() const { return pthread_equal(owner_, pthread_self()); }
  void hold(bool only_waits);
  void park(bool issued_work);
  bool wait_for_parked_threads();

  std::atomic<int> working_{0}, waiting_{0}, threads_{0};
  std::atomic<State> state_{kOpen};
  std::atomic<int> parked_{0};
  std::atomic<pthread_t> owner_{};
  uint64_t next_try_ = 0;
};

inline ApiCallGate gate;

}  // namespace gputap::cuda
