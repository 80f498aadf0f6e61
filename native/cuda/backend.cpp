// The life of a CUDA recording: start, pause, and a detach that gives back what it safely can.
#include <mutex>

#include "cuda/activity.h"
#include "cuda/buffers.h"
#include "cuda/callbacks.h"
#include "cuda/hold.h"
#include "cuda/pc_sampling.h"
#include "cuda/reporting.h"
#include "cuda/rivals.h"
#include "cuda/traffic.h"
#include "export.h"

namespace gputap::cuda {
namespace {

using callbacks::settings;

// The program's threads only ever try this lock, so they never wait for the worker.
struct Life {
  std::mutex mutex;
  bool is_inside_cuda_start = false;
  bool is_recording = false;
  bool wants_samples = false;
  bool is_per_dispatch = false;
  bool wants_release = false;
  // Finalising would kill the program, or blind another tool.
  bool must_stay = false;
  bool had_busy_threads = false;
  // CUPTI has failed or is another tool's now, so it must not be called.
  std::atomic<bool> is_out_of_reach{false}, has_tried_sampling{false};
};

Life& life() { return forever<Life>(); }

// Under the lock.
void review_errands() {
  settings.has_errand = life().wants_samples || life().wants_release || pc_sampling::is_on();
  settings.samples_name_launches = pc_sampling::is_on() && life().is_per_dispatch;
}

bool can_finalize() {
  return !life().must_stay && !settings.saw_graph && !reporting::may_be_miscounted;
}

// Under the lock. Finalising is safe only as a call of the program ends.
void release(bool finalize) {
  if (finalize) {
    const buffers::Recall recall;
    callbacks::mute();
    cupti.Finalize();
    callbacks::forget_subscription();
  } else {
    callbacks::unsubscribe();
  }
  life().wants_release = false;
}

// Under the lock, and only once sampling is off: while it is on, tracing cannot start again.
void stop_tracing() {
  callbacks::follow_loads(false);
  callbacks::follow_launched_modules(false);
  activity::disable();
}

// Under the lock. Finalising frees memory under any other thread that is in CUPTI's code, as each
// is for a moment before and after our callbacks, where it can neither be seen nor held.
void release_at_safe_point() {
  stop_tracing();
  life().had_busy_threads = can_finalize() && !traffic.do_others_rest();
  release(can_finalize() && !life().had_busy_threads);
}

std::string start_tracing() {
  const bool is_late = !life().is_inside_cuda_start;
  if (!is_late || !host->option("pc_sampling")) return activity::enable(is_late);
  // A launch that is under way as tracing begins leaves its kernel's samples without PCs. Those
  // from before the callbacks were on are not counted, so they get a moment to end.
  usleep(20'000);
  std::string problem;
  const auto enable = [&] {
    const Hold hold;
    problem = activity::enable(true);
  };
  if (!traffic.with_threads_held(enable, kSecond / 10)) enable();
  return problem;
}

std::string subscribe() {
  if (life().is_out_of_reach) callbacks::forget_subscription();
  std::string problem = load_cupti();
  if (problem.empty()) problem = callbacks::subscribe();
  if (!problem.empty()) return problem;
  life().is_out_of_reach = life().wants_release = life().had_busy_threads = false;
  rivals::watch();
  const bool all_calls = host->option("all_calls");
  // Sync records use every runtime function. We come first and stay, so they may come and go.
  callbacks::choose(
      {all_calls, all_calls || activity::wants_sync_records(), !life().is_inside_cuda_start});
  return {};
}

bool start() {
  std::unique_lock lock(life().mutex);
  std::string problem = subscribe();
  if (problem.empty()) {
    problem = start_tracing();
    if (!problem.empty() && !pc_sampling::is_on()) callbacks::unsubscribe();
  }
  if (!problem.empty()) {
    host->refuse("cuda", problem.c_str());
    return false;
  }
  callbacks::follow_loads(host->option("pc_sampling"));
  // Calls come last, so that each recorded launch has its work.
  settings.expects_work = host->option("kernels") != nullptr;
  settings.records_nested = host->option("all_calls") != nullptr;
  settings.records_calls = host->option("api") != nullptr;
  life().is_recording = true;
  life().wants_samples = host->option("pc_sampling");
  life().is_per_dispatch = pc_sampling::wants_dispatches() && settings.records_calls;
  life().has_tried_sampling = false;
  pc_sampling::forget_refusals();
  review_errands();
  if (life().wants_samples && !life().is_inside_cuda_start && !host->option("capture_range")) {
    // A short attach should not be over before sampling has begun.
    lock.unlock();
    wait_until([] { return life().has_tried_sampling.load(); }, kSecond / 4);
    lock.lock();
  }
  return true;
}

void notice_displacement() {
  if (!life().is_recording || !settings.expects_work || !activity::is_displaced()) return;
  life().must_stay = true;
  settings.expects_work = false;
  host->lose("gpu_records_taken", 1,
             "another profiler in the program, such as torch.profiler, took CUPTI's records of GPU "
             "work. It is left undisturbed; from then on only calls were recorded");
}

void flush() {
  std::lock_guard lock(life().mutex);
  if (life().is_out_of_reach) return;
  notice_displacement();
  activity::flush();
  pc_sampling::drain();
}

// Waits so long for sampling to stop first, so that each sample finds its dispatch.
void stop_recording(uint64_t patience) {
  std::unique_lock lock(life().mutex);
  if (life().is_out_of_reach || !life().is_recording) return;
  notice_displacement();
  life().is_recording = life().wants_samples = false;
  review_errands();
  lock.unlock();
  wait_until([] { return !settings.has_errand; }, patience);
  lock.lock();
  settings.records_calls = false;
  // A recorded launch that is still under way should get its kernel's record.
  traffic.with_threads_held([] {});
  if (!pc_sampling::is_on()) stop_tracing();
  pc_sampling::drain();
}

// The program's thread may be waiting for this, and so cannot come to a safe point.
void pause() { stop_recording(0); }

void say_what_remains() {
  if (life().wants_release)
    host->note("detach",
               "CUPTI is released at the program's next CUDA work, which had not come yet. Until "
               "then it stays loaded and idle");
  else if (settings.saw_graph)
    host->note(
        "detach",
        "CUPTI stays dormant, because finalising it after a CUDA graph was traced can kill the "
        "program. Launches keep a small cost until the program ends");
  else if (life().must_stay)
    host->note("detach", "CUPTI stays on, because another profiler in the program uses it");
  else if (life().had_busy_threads)
    host->note("detach",
               "CUPTI stays dormant, because other threads kept calling CUDA, and "
               "finalising it under them can kill the program. Launches keep a small cost");
  else if (reporting::may_be_miscounted)
    host->note("detach",
               "CUPTI stays dormant, because a CUDA call may have been under way as it was turned "
               "on or off, now or earlier. Finalising it then can corrupt the program's memory. "
               "Launches keep a small cost until the program ends");
}

void finish() {
  stop_recording(kSecond / 4);
  if (life().is_out_of_reach) return;
  wait_until([] { return flush(), !activity::has_work_in_flight(); }, 2 * kSecond);
  std::unique_lock lock(life().mutex);
  activity::flush_all();
  life().wants_release = true;
  if (!can_finalize() && !pc_sampling::is_on()) release(false);
  review_errands();
  lock.unlock();
  wait_until([] { return !settings.has_errand; }, kSecond / 2);
  lock.lock();
  say_what_remains();
}

void exit() {
  std::lock_guard lock(life().mutex);
  if (life().is_out_of_reach) return;
  // Work that the program did not wait for gets a moment to end.
  wait_until([] { return activity::flush(), !activity::has_work_in_flight(); }, kSecond / 2);
  activity::flush_all();
  // The last tenth of a second of samples comes only with this.
  if (pc_sampling::is_on()) traffic.with_threads_held(pc_sampling::disable_all);
  pc_sampling::drain();
  life().wants_samples = false;
  settings.has_errand = settings.records_calls = settings.expects_work = false;
}

// A plain flush cannot tell work that runs from work that only shares a buffer with it.
void probe() {
  std::lock_guard lock(life().mutex);
  if (!life().is_out_of_reach) activity::flush_all();
}

// With this capture range, the program's cudaProfilerStart must be heard while paused.
void listen_for_profiler_start() {
  const char* range = host->option("capture_range");
  if (!range || std::strcmp(range, "cudaProfilerApi") != 0) return;
  std::lock_guard lock(life().mutex);
  if (const std::string problem = subscribe(); !problem.empty())
    host->refuse("cuda", problem.c_str());
}

// For a step that must come before the program goes on, such as the end of a context.
template <class Action>
void with_lock_if_possible(Action action) {
  if (!settings.has_errand) return;
  std::unique_lock lock(life().mutex, std::defer_lock);
  if (wait_until([&] { return lock.try_lock(); }, kSecond)) action();
}

template <auto function>
auto guarded() noexcept -> decltype(function()) try {
  return function();
} catch (const std::exception& error) {
  host->refuse("cuda", error.what());
  return decltype(function())();
}

constexpr Backend kBackend = {"cuda",          guarded<start>, guarded<flush>, guarded<pause>,
                              guarded<finish>, guarded<exit>,  guarded<probe>};

}  // namespace

void callbacks::on_safe_point(CUcontext context) {
  std::unique_lock lock(life().mutex, std::try_to_lock);
  if (!lock) return;
  const Hold hold;
  host->in_vendor_tool(true);
  if (life().wants_samples) {
    if (pc_sampling::is_new(context))
      settings.sets_up_at_launch = traffic.with_threads_held([&] {
        follow_launched_modules(true);
        pc_sampling::enable(context);
      });
    life().has_tried_sampling = true;
  } else if (pc_sampling::is_on()) {
    traffic.with_threads_held(pc_sampling::disable_all);
    if (!life().is_recording && !pc_sampling::is_on()) stop_tracing();
  } else if (life().wants_release) {
    release_at_safe_point();
  }
  host->in_vendor_tool(false);
  review_errands();
}

void callbacks::on_context_end(CUcontext context) {
  with_lock_if_possible([&] { pc_sampling::disable(context); });
}

void callbacks::on_module_end() { with_lock_if_possible(pc_sampling::drain); }

void rivals::on_arrival() {
  std::unique_lock lock(life().mutex, std::defer_lock);
  if (!wait_until([&] { return lock.try_lock(); }, kSecond) || life().is_out_of_reach) return;
  if (life().is_recording)
    host->lose("gpu_records_taken", 1,
               "another profiler in the program, such as torch.profiler, asked for CUPTI, which "
               "serves one at a time. It was given it; CUDA was not recorded from then on");
  settings.records_calls = life().is_recording = life().wants_samples = false;
  if (callbacks::is_subscribed()) {
    wait_until([] { return traffic.with_threads_held(pc_sampling::disable_all); }, kSecond);
    stop_tracing();
    wait_until([] { return activity::flush(), !activity::has_work_in_flight(); }, kSecond / 4);
    activity::flush_all();
    release(false);
  }
  activity::give_up_clock();
  life().is_out_of_reach = true;
  settings.has_errand = settings.samples_name_launches = false;
}

void callbacks::on_fatal_error(const char* message) {
  life().is_out_of_reach = true;
  settings.has_errand = false;
  host->lose("cupti_failed", 1, message ? message : "it gave no reason");
}

}  // namespace gputap::cuda

using namespace gputap;

GPUTAP_EXPORT const Backend* gputap_backend_v1(const Host* host) {
  // Only once: a later attach calls this again, while other threads read it.
  [[maybe_unused]] static const Host* const first = cuda::host = host;
  cuda::guarded<cuda::listen_for_profiler_start>();
  return &cuda::kBackend;
}

// The driver calls this as it starts, if CUDA_INJECTION64_PATH names this library.
GPUTAP_EXPORT int InitializeInjection() {
  const Host* host = find_host();
  if (!host) return 1;
  cuda::life().is_inside_cuda_start = true;
  host->add_backend(gputap_backend_v1(host));
  cuda::life().is_inside_cuda_start = false;
  return 1;
}
