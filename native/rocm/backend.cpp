// The life of a ROCm recording. The SDK gives what it can, and HIP's hook the rest.
#include <utility>

#include "backends/captures.h"
#include "export.h"
#include "rocm/devices.h"
#include "rocm/hook/hooks.h"
#include "rocm/issued.h"
#include "rocm/sdk/services.h"
#include "rocm/sdk/start.h"

namespace gputap::rocm {
namespace {

std::atomic<uint32_t> joined;
// HIP was loaded after the agent, so the SDK can be started at HIP's first use.
std::atomic<bool> saw_hip_arrive;

// Markers are heard even while paused, since one may be the capture range.
void listen() {
  std::unique_lock lock(tables_mutex());
  const uint32_t recording = host->recording_id();
  if (!recording || settings.recording == recording) return;
  settings.is_running = false;
  settings.calls = host->option("api");
  settings.all_calls = host->option("all_calls");
  settings.kernels = host->option("kernels");
  settings.copies = host->option("copies");
  settings.allocations = host->option("allocations");
  settings.samples = host->option("pc_sampling");
  const char* range = host->option("capture_range");
  settings.follows_profiler = range && std::strcmp(range, "cudaProfilerApi") == 0;
  issued::forget_awaited();
  settings.recording = recording;
  lock.unlock();
  hook::hold();
  sdk::follow_settings();
}

std::string why_nothing_is_recorded() {
  const std::string obstacle = sdk::is_started() ? "" : hook::obstacle();
  return obstacle.empty() ? "" : obstacle + ", and " + sdk::why_not_started();
}

// Calls nothing of the loader: a thread that holds the loader's lock may be waiting to join.
bool start() {
  listen();
  std::string problem = why_nothing_is_recorded();
  if (!problem.empty() && hook::is_hip_unknown() && !devices::any()) {
    // Some library of a program that uses other GPUs has brought HIP along.
    host->note("rocm", std::exchange(problem, "").c_str());
  } else if (!sdk::is_started() && hook::has_hip() && problem.empty() && !saw_hip_arrive) {
    hook::say_what_is_unseen();
  }
  if (problem.empty()) problem = sdk::what_cannot_be_added();
  if (!problem.empty()) {
    host->refuse("rocm", problem.c_str());
    settings.recording = 0;
    sdk::follow_settings();
    sdk::detach();
    return false;
  }
  captures::forget();
  if (static Once once; once.is_first()) devices::send();
  settings.is_running = true;
  sdk::follow_settings();
  return true;
}

void flush() {
  hook::bind_loaded();
  hook::notice_rivals();
  hook::hold();
  sdk::flush();
}

void pause() {
  settings.is_running = false;
  sdk::follow_settings();
}

void await_work(uint64_t patience) {
  pause();
  hook::notice_rivals();
  if (wait_until([] { return sdk::flush(), !issued::is_any_awaited(); }, patience)) return;
  sdk::stay_attached();
  host->lose("gpu_work_without_record", issued::abandon_pieces(),
             "kernels and copies had not ended, or were not handed over, when the recording ended");
}

void finish() {
  await_work(2 * kSecond);
  hook::release();
  sdk::say_what_remains();
  settings.recording = 0;
  sdk::follow_settings();
  sdk::detach();
}

void exit() { await_work(kSecond / 2); }

bool guarded_start() noexcept try { return start(); } catch (const std::exception& error) {
  host->refuse("rocm", error.what());
  return false;
}

template <void (*function)()>
void guard() {
  guarded(function);
}

constexpr Backend kBackend = {"rocm",        guarded_start, guard<flush>, guard<pause>,
                              guard<finish>, guard<exit>,   nullptr};

// If no call ever reached us, no worker has looked for the reason.
__attribute__((destructor)) void explain_silence() {
  if (!saw_hip_arrive || !host->recording_id() || joined == host->recording_id()) return;
  guarded([] {
    const std::string problem = why_nothing_is_recorded();
    if (!problem.empty() && (devices::any() || !hook::is_hip_unknown()))
      host->refuse("rocm", problem.c_str());
  });
}

}  // namespace

bool join_recording() {
  const uint32_t recording = host->recording_id();
  if (recording && recording == joined.load(std::memory_order_acquire)) return true;
  host->add_backend(&kBackend);
  listen();
  return joined = host->recording_id();
}

}  // namespace gputap::rocm

using namespace gputap;
using namespace gputap::rocm;

// Only once, since other threads read it during later calls.
static void meet(const Host* agent) {
  [[maybe_unused]] static const Host* const first = host = agent;
}

GPUTAP_EXPORT const Backend* gputap_backend_v1(const Host* agent) {
  meet(agent);
  guarded([] {
    joined = host->recording_id();
    hook::bind_loaded();
    sdk::start_in_running_program(saw_hip_arrive);
    listen();
  });
  return &kBackend;
}

// The agent calls this as HIP or the older ROCTx is loaded. Their first call joins the recording.
GPUTAP_EXPORT void gputap_rocm_library_v1(const Host* agent, const char* path) {
  meet(agent);
  guarded([&] {
    hook::bind(path);
    if (std::strstr(path, "/libamdhip64")) saw_hip_arrive = true;
    hook::hold();
  });
}

// And this as one of ROCm's runtimes is about to offer itself to tools.
GPUTAP_EXPORT void gputap_rocm_runtime_v1(const Host* agent, const char* runtime) {
  meet(agent);
  guarded([&] { sdk::start_before(runtime); });
}
