#include "agent/worker.h"

#include <cstdio>
#include <cstdlib>

#include "agent/control.h"
#include "agent/framework.h"
#include "agent/python.h"
#include "agent/recording.h"
#include "agent/startup.h"
#include "agent/texts.h"
#include "agent/threads.h"
#include "agent/transport.h"
#include "loader/fork_guard.h"

namespace gputap::agent {
namespace {

constexpr int kFlushPeriodMs = 250;
constexpr int kExitWaitMs = 5000;

// Recursive, because a vendor's start may call add_backend.
class BackendLock {
 public:
  BackendLock() {
    if (depth_++ == 0) pthread_mutex_lock(&process->backend_lock);
  }
  ~BackendLock() {
    if (--depth_ == 0) pthread_mutex_unlock(&process->backend_lock);
  }

 private:
  static __thread int depth_;
};
__thread int BackendLock::depth_;

void wait_until(std::atomic<uint32_t>& word, uint32_t value, int milliseconds) {
  const uint64_t deadline = now() + milliseconds * uint64_t{1000000};
  for (uint32_t seen; int32_t((seen = word) - value) < 0 && now() < deadline && process->region;)
    wire::wait(word, seen, 20);
}

void flush_at_exit() {
  wire::Region* region = process->region;
  if (!region || !process->has_threads || process->threads_must_end) return;
  KeepErrno keep;
  process->is_exiting = 1;
  wire::ring(region->words[wire::kDoorbell]);
  wait_until(process->has_exited, 1, kExitWaitMs);
}

// Once for each back end, after its vendor's own handlers, so that it runs before them all.
void register_exit_handler(const Backend& backend) {
  static const Backend* registered[wire::kBackends];
  for (const Backend*& known : registered) {
    if (known == &backend) return;
    if (known) continue;
    if (std::atexit(flush_at_exit) == 0) known = &backend;
    return;
  }
}

void follow_gate(BackendSlot& slot, bool is_open) {
  if (!slot.is_prepared && slot.backend->prepare && !process->is_exiting) {
    in_vendor_tool(true);
    slot.has_started = slot.backend->prepare();
    in_vendor_tool(false);
  }
  slot.is_prepared = true;
  if (slot.has_failed || slot.is_running == is_open || process->is_exiting) return;
  if (is_open) {
    in_vendor_tool(true);
    slot.has_failed = !slot.backend->start();
    in_vendor_tool(false);
    register_exit_handler(*slot.backend);
  } else {
    slot.backend->pause();
  }
  slot.is_running = is_open && !slot.has_failed;
  slot.has_started |= slot.is_running;
}

BackendSlot* slot_of(const Backend* backend) {
  for (BackendSlot& slot : process->backends)
    if (!slot.backend || slot.backend == backend) return slot.backend = backend, &slot;
  return nullptr;
}

void load_backend(const char* path) {
  // An earlier attach may have brought it under another path.
  const char* slash = std::strrchr(path, '/');
  void* library = dlopen(slash ? slash + 1 : path, RTLD_NOW | RTLD_NOLOAD);
  if (!library) library = loader::load_library(path, RTLD_NOW | RTLD_LOCAL);
  // Lets a fork that waited for this end first. The new library's guards do not know of it.
  loader::ForkGuard();
  if (library && adopt_framework(library)) return;
  void* entry = library ? dlsym(library, "gputap_backend_v1") : nullptr;
  if (!entry) return refuse("agent", dlerror());
  const Backend* backend = reinterpret_cast<BackendEntry>(entry)(&host);
  BackendLock lock;
  slot_of(backend);
}

template <class Action>
void for_started(Action action) {
  BackendLock lock;
  for (BackendSlot& slot : process->backends)
    if (slot.has_started) action(*slot.backend);
}

void serve(wire::Region& region) {
  auto& words = region.words;
  for (uint32_t loaded = 0; !process->threads_must_end && !words[wire::kFinishAsked];) {
    const uint32_t bell = words[wire::kDoorbell];
    if (process->is_exiting) return;
    for (; loaded < words[wire::kBackendsAsked] && loaded < wire::kBackends; ++loaded)
      load_backend(region.backend_paths[loaded]);
    // These take the loader's lock, whose holder may be waiting for the back ends'.
    if (process->wants_python_stacks) look_for_python();
    follow_framework(!is_paused(region));
    for (BackendSlot& slot : process->backends)
      if (BackendLock lock; slot.backend) follow_gate(slot, !is_paused(region));
    for_started([](const Backend& backend) { backend.flush(); });
    if (words[wire::kProbeAsked].exchange(0))
      for_started([](const Backend& backend) { backend.probe ? backend.probe() : void(); });
    words[wire::kServed] = bell;
    wire::wake(words[wire::kServed]);
    if (!words[wire::kFinishAsked]) wire::wait(words[wire::kDoorbell], bell, kFlushPeriodMs);
  }
}

void finish(wire::Region& region) {
  if (process->is_exiting || process->threads_must_end) {
    // The recording goes on: markers in later exit handlers still count.
    for_started([](const Backend& backend) { backend.exit(); });
    process->is_exiting = 1;
    return void(wire::ring(process->has_exited));
  }
  region.words[wire::kPaused] = 1;
  follow_framework(false);
  for_started([](const Backend& backend) { backend.finish(); });
  if (Writer thread; thread) send_thread_end(*thread);
  BackendLock lock;
  for (BackendSlot& slot : process->backends) slot = {slot.backend, false, false, false, false};
  end_recording(&region);
}

void* work(void*) {
  become_tool_thread("gputap-worker");
  loader::watch_forks();
  pthread_t control;
  const bool has_control = start_tool_thread(&control, run_control_thread) == 0;
  // Without the control thread nothing would end this one.
  while (has_control && !process->threads_must_end) {
    const uint32_t bell = process->worker_bell;
    wire::Region* region = process->region;
    if (region && !process->has_exited) {
      Writer();
      serve(*region);
      finish(*region);
    } else if (!process->threads_must_end) {
      wire::wait(process->worker_bell, bell, -1);
    }
  }
  // The last thread to end runs `exit`, which needs the program's descriptors. So it is this one.
  if (has_control) pthread_join(control, nullptr);
  process->has_threads = 0;
  return nullptr;
}

}  // namespace

int start_threads() {
  if (process->has_threads.exchange(1)) return 0;
  pthread_t worker;
  const int error = start_tool_thread(&worker, work);
  if (error)
    process->has_threads = 0;
  else
    pthread_detach(worker);
  return error;
}

void add_backend(const Backend* backend) {
  KeepErrno keep;
  on_gpu_runtime();
  if (!Writer()) return;
  if (process->requires_python_stacks) look_for_python();
  {
    BackendLock lock;
    wire::Region* region = process->region;
    BackendSlot* slot = slot_of(backend);
    if (region && slot && !region->words[wire::kFinishAsked])
      follow_gate(*slot, !is_paused(*region));
  }
  if (start_threads()) note(backend->name, "no thread could be started, so records come late");
}

void refuse(const char* backend, const char* reason) {
  wire::Region* region = process->region;
  if (!region) return;
  note(backend, reason);
  lose("runtimes_not_recorded", 1, reason);
  std::snprintf(region->refusal, sizeof region->refusal, "%s", reason);
  region->words[wire::kRefused] = 1;
}

void await_worker(wire::Region& region, int milliseconds) {
  if (!process->has_threads || this_thread.is_tool || process->is_exiting) return;
  wait_until(region.words[wire::kServed], wire::ring(region.words[wire::kDoorbell]), milliseconds);
}

}  // namespace gputap::agent
