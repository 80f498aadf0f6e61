#include "cuda/controller.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "backends/captures.h"
#include "cuda/activity.h"
#include "cuda/api_call_gate.h"
#include "cuda/buffers.h"
#include "cuda/calls.h"
#include "cuda/hold.h"
#include "cuda/import_hooks.h"
#include "cuda/launching_threads.h"
#include "cuda/pc_sampling.h"
#include "cuda/subscriber.h"
#include "wire/records/process.h"

namespace gputap::cuda::controller {
namespace {

using life_cycle::Activity;
using life_cycle::Event;
using life_cycle::State;
using Lock = std::unique_lock<std::mutex>;

// In the order in which they start. Calls come last, so that each recorded launch has its work.
const Collector* const kCollectors[] = {&activity::kCollector, &pc_sampling::kCollector,
                                        &calls::kCollector};

struct Controller {
  std::mutex mutex;
  life_cycle::Status status;
  bool is_inside_cuda_start = false;
  bool wants_tracing = false;  // the agent has started us, and not paused us since
  uint64_t state_entered = 0, teardown_not_before = 0, finalized = 0;
  uint64_t restart_period = timing::kShortestRestartPeriod;
  int failed_teardowns = 0;
};

Controller& self() { return forever<Controller>(); }
State state() { return self().status.state; }

std::atomic<uint32_t> observed;

constexpr uint32_t bit_of(Event event) { return 1U << int(event); }

bool listens_for_profiler_start() {
  const char* range = host->option("capture_range");
  return range && std::strcmp(range, "cudaProfilerApi") == 0;
}

std::string subscribe() {
  if (std::string problem = load_cupti(); !problem.empty()) return problem;
  import_hooks::install();
  const bool all_calls = host->option("all_calls");
  // Synchronization records use every runtime function. Our callbacks come first and stay, so that
  // those records may come and go without a miscount.
  return subscriber::subscribe(
      {all_calls, all_calls || activity::wants_sync_records(), !self().is_inside_cuda_start});
}

std::string start_collectors() {
  for (const Collector* collector : kCollectors)
    if (std::string problem = collector->start(!self().is_inside_cuda_start); !problem.empty())
      return problem;
  return {};
}

void reset_collectors() {
  for (const Collector* collector : kCollectors) collector->reset();
}

void flush_collectors() {
  for (const Collector* collector : kCollectors) collector->flush();
}

void finalize() {
  const buffers::ForcedFlushScope scope;
  subscriber::disable_all_callbacks();
  self().finalized = host->now();
  cupti.Finalize();
  subscriber::reset();
  reset_collectors();
  observed &= ~bit_of(Event::kGraphTraced);
}

// Returns why an action failed, or nothing.
std::string step(Event event) {
  using namespace life_cycle;
  const Status before = self().status;
  const auto [next, actions] = transition(before, event);
  std::string problem;
  if (actions & kCuptiSubscribe) problem = subscribe();
  if (!problem.empty()) return problem;
  self().status = next;
  if (actions & kStartCollectors) problem = start_collectors();
  if (actions & kStopCollectors)
    for (size_t i = std::size(kCollectors); i--;) kCollectors[i]->stop();
  if (actions & kActivityDisable) {
    pc_sampling::disable_module_callbacks();
    activity::disable(before.activity == Activity::kGraphTraced);
  }
  if (actions & kCuptiUnsubscribe) subscriber::unsubscribe();
  if (actions & kCuptiFinalize) finalize();
  if (next.state != before.state) {
    self().state_entered = host->now();
    self().failed_teardowns = 0;
    if (next.state == State::kFailed) subscriber::reset();
    if (next.state == State::kFailed || next.state == State::kYielded) reset_collectors();
  }
  safe_point_requested = awaits_quiescence(next.state) ||
                         (is_subscribed(next.state) && next.is_sampling) ||
                         (is_recording(next.state) && pc_sampling::is_wanted());
  return problem;
}

void apply_observed() {
  const uint32_t events = observed.exchange(0);
  // Backwards, so that a fatal error comes before any event whose actions would call CUPTI.
  for (int event = int(Event::kCount); event--;)
    if (events & bit_of(Event(event))) step(Event(event));
}

std::string apply(Event event) {
  apply_observed();
  return step(event);
}

// With other threads held if possible, so that no graph launch slips between the decision to
// disable activity and the deed, and so that a recorded launch under way still gets its kernel's
// record.
void apply_between_calls(Event event) {
  if (!gate.with_calls_held([&] { apply(event); })) gate.with_gate_closed([&] { apply(event); });
}

bool can_call_cupti() {
  apply_observed();
  return life_cycle::is_subscribed(state()) || state() == State::kDormant;
}

bool succeeded(const std::string& problem) {
  if (!problem.empty()) host->refuse("cuda", problem.c_str());
  return problem.empty();
}

bool start_tracing() {
  if (!succeeded(apply(Event::kSubscribe))) return false;
  if (succeeded(apply(Event::kStart))) return true;
  apply(Event::kFinish);
  return false;
}

void check_activity_is_ours() {
  if (!activity::is_displaced()) return;
  if (life_cycle::is_recording(state()) && self().status.activity != Activity::kDisabled)
    host->lose("gpu_records_taken", 1,
               "another profiler in the program, such as torch.profiler, took CUPTI's records of "
               "GPU work. It is left undisturbed; from then on only calls were recorded");
  calls::expect_no_work();
  activity::disable(false);
  apply(Event::kActivityTaken);
}

void collect_last_records(uint64_t timeout) {
  wait_until(activity::is_drained, timeout);
  activity::flush_forced();
}

void wait_for_safe_points(Lock& lock, uint64_t timeout) {
  lock.unlock();
  wait_until([] { return !safe_point_requested; }, timeout);
  lock.lock();
}

bool is_finalize_due() {
  const uint64_t age = host->now() - self().state_entered;
  if (state() == State::kPaused) return age > timing::kLongPause;
  // Graphs that exist when PC sampling starts give no PCs, so a sampled recording is not restarted.
  return state() == State::kTracing && host->option("flight") && !pc_sampling::is_wanted() &&
         age > self().restart_period && calls::graph_launches() >= timing::kGraphLaunchesPerRestart;
}

// Each attempt holds the program's threads, so they become rarer.
void postpone_restart() {
  host->note("flight",
             "CUPTI could not be restarted safely. Until it can, the program's memory grows by "
             "0.5 kB with each graph launch");
  self().restart_period = std::min(2 * self().restart_period, timing::kLongestRestartPeriod);
  self().state_entered = host->now();
}

// Nothing was recorded from the restart's cuptiFinalize until now.
void record_gap(uint64_t finalized) {
  auto record = wire::make<wire::Gap>();
  record.start = finalized;
  record.end = host->now();
  host->emit(&record.header);
}

void stop_wanting_tracing() {
  const bool is_mid_restart = self().wants_tracing && state() == State::kDetached;
  if (is_mid_restart && self().finalized) record_gap(self().finalized);
  self().wants_tracing = false;
}

// Finalizes CUPTI in the middle of a recording, and then takes up again what the recording needs.
void restart_if_due(Lock& lock) {
  if (is_finalize_due()) {
    apply(Event::kFinalizeDue);
    if (life_cycle::awaits_quiescence(state()))
      wait_for_safe_points(lock, timing::kRestartSafePoint);
    // An idle program's next calls are often a synchronization and cudaProfilerStart, which would
    // come before we have subscribed again.
    if (state() == State::kSuspending && listens_for_profiler_start()) apply(Event::kPause);
  }
  if (state() == State::kTracing && is_finalize_due()) postpone_restart();
  if (state() != State::kDetached || !self().finalized) return;
  const uint64_t finalized = std::exchange(self().finalized, 0);
  host->in_vendor_tool(true);
  if (self().wants_tracing) {
    start_tracing();
    self().restart_period = timing::kShortestRestartPeriod;
    record_gap(finalized);
  } else if (listens_for_profiler_start()) {
    succeeded(apply(Event::kSubscribe));
  }
  host->in_vendor_tool(false);
}

void start_sampling(CUcontext context) {
  if (!pc_sampling::may_enable(context)) return;
  gate.with_calls_held([&] {
    if (captures::any()) return;
    pc_sampling::enable(context);
    if (pc_sampling::is_on()) apply(Event::kSamplingEnabled);
  });
}

bool stop_sampling() {
  return gate.with_calls_held([] {
    pc_sampling::disable_all();
    apply(Event::kSamplingDisabled);
  });
}

// A launch is dangerous to cuptiFinalize only if it is traced, and then a graph has been.
bool are_launchers_accounted_for(bool has_waited) {
  if (self().status.activity != Activity::kGraphTraced || self().status.hazards) return true;
  // A flight recording takes the risk thousands of times a day, and a detach once.
  if (state() == State::kRestarting)
    return launching_threads::are_accounted_for({timing::kLauncherQuietForRestart, false});
  return launching_threads::are_accounted_for({timing::kLauncherQuiet, has_waited});
}

void give_up_teardown() {
  if (state() == State::kRestarting) postpone_restart();
  apply(Event::kNeverQuiescent);
}

void tear_down() {
  apply(Event::kQuiescent);
  if (state() != State::kDetaching) return;
  // That only disabled activity. A launch that woke up meanwhile may be traced, and must end first.
  if (wait_until([] { return !gate.has_calls_under_way(); }, timing::kThreadsPark))
    apply(Event::kQuiescent);
  else
    apply(Event::kNeverQuiescent);
}

void try_teardown() {
  if (host->now() < self().teardown_not_before) return;
  // cuptiFinalize synchronizes, which would invalidate a capture that another thread has begun.
  const auto is_gpu_idle = [] { return activity::is_drained() && !captures::any(); };
  const auto has_everyone = [](bool has_waited) {
    apply_observed();
    check_activity_is_ours();
    return are_launchers_accounted_for(has_waited);
  };
  if (gate.when_quiescent(is_gpu_idle, has_everyone, tear_down)) return;
  self().teardown_not_before = host->now() + timing::kTeardownRetry;
  if (++self().failed_teardowns == timing::kTeardownAttempts) give_up_teardown();
}

// The program's threads only ever try the lock, so that they never wait long for the worker.
Lock try_lock_for(uint64_t timeout) {
  Lock lock(self().mutex, std::defer_lock);
  wait_until([&] { return lock.try_lock(); }, timeout);
  return lock;
}

}  // namespace

bool prepare() {
  const Lock lock(self().mutex);
  self().finalized = 0;
  return listens_for_profiler_start() && succeeded(apply(Event::kSubscribe));
}

bool start() {
  {
    const Lock lock(self().mutex);
    self().wants_tracing = start_tracing();
    if (!self().wants_tracing) return false;
    if (self().is_inside_cuda_start) return true;
  }
  pc_sampling::wait_for_first_attempt();
  return true;
}

void flush() {
  Lock lock(self().mutex);
  if (can_call_cupti()) {
    import_hooks::refresh();
    check_activity_is_ours();
    flush_collectors();
  }
  restart_if_due(lock);
}

// The program's thread may be waiting for this, and so cannot come to a safe point.
void pause() {
  const Lock lock(self().mutex);
  stop_wanting_tracing();
  if (!can_call_cupti()) return;
  check_activity_is_ours();
  apply_between_calls(Event::kPause);
}

void finish() {
  Lock lock(self().mutex);
  stop_wanting_tracing();
  if (can_call_cupti()) {
    check_activity_is_ours();
    apply_between_calls(Event::kFinish);
    wait_for_safe_points(lock, timing::kSafePoint);
    // One attempt at the teardown after another needs the lock.
    const auto has_everything = [&] {
      const Lock again(self().mutex);
      return !can_call_cupti() || activity::is_drained();
    };
    lock.unlock();
    wait_until(has_everything, timing::kLastRecordsAtDetach);
    lock.lock();
  }
  if (can_call_cupti()) {
    flush_collectors();
    activity::flush_forced();
    apply_observed();
  }
  if (const char* remains = what_remains(self().status)) host->note("detach", remains);
}

void exit() {
  const Lock lock(self().mutex);
  stop_wanting_tracing();
  if (can_call_cupti()) {
    // Work that the program did not wait for gets a moment to end.
    collect_last_records(timing::kLastRecordsAtExit);
    // The last tenth of a second of samples comes only with this.
    if (pc_sampling::is_on() && !wait_until(stop_sampling, timing::kLastRecordsAtExit)) {
      flush_collectors();
      host->lose("pc_samples_cut_at_exit", 1, "other threads were still launching");
    }
  }
  calls::kCollector.stop();
  apply(Event::kExit);
}

// A plain flush cannot tell work that runs from work that only shares a buffer with it.
void probe() {
  const Lock lock(self().mutex);
  if (can_call_cupti()) activity::flush_forced();
}

void set_inside_cuda_start(bool is_inside) {
  const Lock lock(self().mutex);
  self().is_inside_cuda_start = is_inside;
}

void observe(Event event) {
  if (!(observed.load(std::memory_order_relaxed) & bit_of(event))) observed |= bit_of(event);
}

void on_safe_point(CUcontext context) {
  const Hold hold;
  // A short program may have no other safe point than the one that meets the worker's flush.
  const Lock lock = pc_sampling::take_first_safe_point() ? try_lock_for(timing::kLockForSampling)
                                                         : Lock(self().mutex, std::try_to_lock);
  if (!lock || !can_call_cupti()) return;
  host->in_vendor_tool(true);
  if (life_cycle::is_recording(state()) && pc_sampling::is_wanted())
    start_sampling(context);
  else if (self().status.is_sampling)
    stop_sampling();
  else if (life_cycle::awaits_quiescence(state()))
    try_teardown();
  host->in_vendor_tool(false);
}

void on_context_end(CUcontext context) {
  if (!safe_point_requested) return;
  const Lock lock = try_lock_for(timing::kLockForContextEnd);
  if (!lock) return;
  pc_sampling::disable(context);
  // Any action would call CUPTI from inside the driver, so it is left to the next transition.
  if (!pc_sampling::is_on() && life_cycle::is_recording(state())) step(Event::kSamplingDisabled);
}

void on_module_end() {
  if (!safe_point_requested) return;
  if (const Lock lock = try_lock_for(timing::kLockForContextEnd)) pc_sampling::kCollector.flush();
}

void on_other_subscriber() {
  const Lock lock = try_lock_for(timing::kLockForOtherSubscriber);
  if (!lock)
    return host->note(
        "cuda",
        "another profiler in the program asked for CUPTI while CUPTI kept gputap "
        "waiting, and was refused. torch.profiler then sees no GPU work from then on");
  if (!can_call_cupti()) return activity::give_up_clock();
  if (life_cycle::is_recording(state()) || self().wants_tracing)
    host->lose("gpu_records_taken", 1,
               "another profiler in the program, such as torch.profiler, asked for CUPTI, which "
               "serves one at a time. It was given it; CUDA was not recorded from then on");
  apply_between_calls(Event::kPause);
  if (pc_sampling::is_on()) wait_until(stop_sampling, timing::kLockForContextEnd);
  collect_last_records(timing::kLastRecordsAtYield);
  apply(Event::kOtherSubscriber);
  activity::give_up_clock();
}

}  // namespace gputap::cuda::controller
