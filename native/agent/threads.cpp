#include "agent/threads.h"

#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>

#include "agent/compatibility.h"
#include "agent/launch.h"
#include "agent/python.h"
#include "agent/spans.h"
#include "agent/startup.h"
#include "agent/texts.h"
#include "agent/transport.h"
#include "export.h"
#include "wire/records/process.h"

namespace gputap::agent {

__thread Thread this_thread;

namespace {

using Routine = void* (*)(void*);
using Create = int (*)(pthread_t*, const pthread_attr_t*, Routine, void*);

struct ThreadLaunch {
  Routine routine;
  void* argument;
  uint64_t time;
  uint32_t recording, parent;
  bool is_tool;
  wire::TextId python_name;
};

pthread_key_t end_key;
bool has_end_key;
std::atomic<uintptr_t> vendor_start, vendor_size;

Create real_create() {
  static std::atomic<Create> found;
  if (!found.load(std::memory_order_relaxed))
    found = reinterpret_cast<Create>(dlsym(RTLD_NEXT, "pthread_create"));
  return found;
}

void on_thread_end(void*) {
  Writer thread;
  if (!thread) return;
  release_frames(*thread);
  send_thread_end(*thread);
  return_chunk(*thread);
}

void* run_new_thread(void* raw) {
  const ThreadLaunch launch = *static_cast<ThreadLaunch*>(raw);
  std::free(raw);
  this_thread.is_tool = launch.is_tool;
  if (launch.recording == process->recording) {
    this_thread.created = launch.time;
    this_thread.parent = launch.parent;
    this_thread.python_name = launch.python_name;
    // Until it records something itself, an idle thread need not hold a chunk.
    if (Writer thread; thread) return_chunk(*thread);
  }
  return launch.routine(launch.argument);
}

}  // namespace

void watch_thread_ends() { has_end_key = pthread_key_create(&end_key, on_thread_end) == 0; }

bool adopt_thread(Thread& thread) {
  if (!process->recording && !reach_collector()) return false;
  const uint32_t recording = process->recording;
  wire::Region* region = process->region;
  if (!recording || !region || recording != process->recording) return false;
  if (thread.recording) thread.created = thread.parent = thread.python_name = 0;
  std::memset(&thread, 0, offsetof(Thread, is_busy));
  thread.recording = recording;
  thread.region = region;
  thread.serial = ++region->last_thread;
  thread.used = wire::kMaxRecordSize;
  if (has_end_key) pthread_setspecific(end_key, &thread);
  return true;
}

void announce(Thread& thread) {
  KeepErrno keep;
  auto start = wire::make<wire::ThreadStart>();
  start.time = thread.created ? thread.created : now();
  start.pthread = pthread_self();
  start.system_tid = syscall(SYS_gettid);
  start.parent = thread.parent;
  start.python_name = thread.python_name;
  start.flags = (thread.is_tool ? start.kIsTool : 0) | (thread.created ? 0 : start.kStartUnseen);
  if (!is_self_sandboxed()) prctl(PR_GET_NAME, start.name);
  thread.is_announced = true;
  thread.is_announced = send(thread, start);
}

void send_thread_end(Thread& thread) {
  // Its filter may forbid these calls. The collector sees the end through /proc.
  if (is_self_sandboxed()) return;
  KeepErrno keep;
  auto end = wire::make<wire::ThreadEnd>();
  timespec cpu;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
  end.cpu_ns = cpu.tv_sec * uint64_t{1000000000} + cpu.tv_nsec;
  prctl(PR_GET_NAME, end.name);
  end.time = now();
  send(thread, end);
}

void name_thread(uint32_t system_tid, const char* name) {
  Writer thread;
  if (!thread || !name) return;
  auto record = wire::make<wire::ThreadName>();
  record.time = now();
  record.system_tid = system_tid;
  record.name = intern(*thread, name, std::strlen(name));
  send(*thread, record);
}

void in_vendor_tool(bool inside) { this_thread.vendor_depth += inside ? 1 : -1; }

void set_vendor_code(uintptr_t start, uintptr_t size) {
  vendor_start = start;
  vendor_size = size;
}

int start_tool_thread(pthread_t* handle, Routine routine) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int error = real_create()(handle, nullptr, routine, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

void become_tool_thread(const char* name) {
  prctl(PR_SET_NAME, name);
  this_thread.is_tool = true;
  this_thread.created = process->recording ? now() : 0;
}

}  // namespace gputap::agent

GPUTAP_EXPORT int pthread_create(pthread_t* handle, const pthread_attr_t* attributes,
                                 void* (*routine)(void*), void* argument) noexcept {
  using namespace gputap::agent;
  // Another library's constructor may get here before ours has run.
  if (is_libc_ready()) start_once();
  ThreadLaunch* launch = nullptr;
  if (Writer thread; thread) {
    KeepErrno keep;
    if ((launch = static_cast<ThreadLaunch*>(std::malloc(sizeof(ThreadLaunch))))) {
      const bool is_tool = thread->is_tool || thread->vendor_depth ||
                           uintptr_t(routine) - vendor_start < vendor_size;
      *launch = {routine,
                 argument,
                 now(),
                 thread->recording,
                 thread->serial,
                 is_tool,
                 python_name_of_new_thread(*thread)};
    }
  }
  if (!launch) return real_create()(handle, attributes, routine, argument);
  const int error = real_create()(handle, attributes, run_new_thread, launch);
  if (error) std::free(launch);
  return error;
}
