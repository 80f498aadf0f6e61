#include "cuda/api_call_gate.h"

#include "cuda/hold.h"
#include "cuda/launching_threads.h"

namespace gputap::cuda {
namespace {

template <class Condition>
bool poll_until(Condition is_met, uint64_t timeout) {
  return wait_until(is_met, timeout, timing::kPoll);
}

}  // namespace

// Gives the gate its former state back, even if an action throws.
class ApiCallGate::Scope {
 public:
  Scope(ApiCallGate& gate, State state) : gate_(gate), before_(gate.state_) {
    gate.owner_ = pthread_self();
    if (before_ == kOpen) gate.state_ = state;
  }
  ~Scope() { gate_.state_ = before_; }

 private:
  ApiCallGate& gate_;
  const State before_;
};

void ApiCallGate::hold(bool only_waits) {
  const auto is_closed = [&] { return state_ == kClosed; };
  if (is_owner() || !is_closed()) return;
  const Hold record;
  // Counted again before each look at the state, so that a gate that closes anew sees this call.
  const uint64_t deadline = host->now() + timing::kLongestHold;
  while (is_closed() && host->now() < deadline) {
    --count(only_waits);
    timing::sleep(timing::kPoll);
    ++count(only_waits);
  }
}

void ApiCallGate::park(bool issued_work) {
  const auto may_leave = [&] {
    const State state = state_;
    return state == kOpen || state == kClosed || (state == kParkingLaunches && !issued_work);
  };
  if (is_owner() || may_leave()) return;
  const Hold record;
  ++parked_;
  launching_threads::set_parked(true);
  poll_until(may_leave, timing::kLongestHold);
  launching_threads::set_parked(false);
  --parked_;
}

void ApiCallGate::with_gate_closed(const Action& action) {
  const Scope scope(*this, kClosed);
  action();
}

bool ApiCallGate::with_calls_held(const Action& action, uint64_t timeout) {
  if (host->now() < next_try_) return false;
  const Scope scope(*this, kClosed);
  if (!poll_until([&] { return working_ <= 0; }, timeout)) {
    next_try_ = host->now() + timing::kCallsEndRetry;
    return false;
  }
  action();
  return true;
}

// Threads that work in turn with the owner, as PyTorch's autograd threads do, never arrive.
bool ApiCallGate::wait_for_parked_threads() {
  uint64_t last_change = host->now();
  int last_parked = parked_;
  return poll_until(
      [&] {
        const int parked = parked_;
        if (has_calls_under_way() || parked != last_parked) last_change = host->now();
        last_parked = parked;
        const bool is_anyone_absent = parked < threads_ - 1;
        return host->now() - last_change >
               (is_anyone_absent ? timing::kThreadIdle : timing::kCallbackReturn);
      },
      timing::kThreadsPark);
}

bool ApiCallGate::when_quiescent(const std::function<bool()>& is_gpu_idle,
                                 const std::function<bool(bool)>& has_everyone,
                                 const Action& action) {
  {
    // Work in flight may need the other calls, such as those of NCCL's proxy thread.
    const Scope scope(*this, kParkingLaunches);
    if (!poll_until(is_gpu_idle, timing::kGpuDrain)) return false;
    state_ = kParkingAll;
    if (!poll_until([&] { return has_everyone(false); }, timing::kThreadsPark) &&
        !has_everyone(true))
      return false;
    const uint64_t deadline = host->now() + timing::kThreadsPark;
    // The counts come last, so that a call has the least time to begin unseen.
    do {
      if (host->now() > deadline || !wait_for_parked_threads()) return false;
    } while (!is_gpu_idle() || has_calls_under_way());
    action();
  }
  // The next subscription could park or hold them again before they have seen the gate open.
  poll_until([&] { return parked_ == 0; }, timing::kThreadsPark);
  return true;
}

}  // namespace gputap::cuda
