#include "agent/startup.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstdlib>

#include "agent/compatibility.h"
#include "agent/launch.h"
#include "agent/library_loads.h"
#include "agent/marker_slots.h"
#include "agent/python.h"
#include "agent/texts.h"
#include "agent/threads.h"
#include "agent/transport.h"
#include "agent/worker.h"
#include "loader/register_atfork.h"
#include "wire/records/process.h"

namespace gputap::agent {
namespace {

constexpr size_t kPageSize = 4096;
static_assert(sizeof(Process) <= kPageSize);

enum class Standby { kOff, kUntilGpuRuntime, kWithThreads };

std::atomic<Stage> current_stage{Stage::kNotConstructed};
std::atomic<bool> is_compatible, has_untrusted_filter;
Standby standby;
int argument_count;
char** arguments;

void in_child_of_fork() {
  // Kernels before 4.14, and some sandboxes, do not wipe the page.
  std::memset(static_cast<void*>(process), 0, sizeof(Process));
  if (launch_option("watch_children")) Writer();
}

void inspect_process() {
  const auto first = reinterpret_cast<const Host* (*)()>(dlsym(RTLD_DEFAULT, "gputap_host_v1"));
  if (first && first() != &host) return;
  read_launch_variables();
  if (const char* mode = secure_getenv("GPUTAP_STANDBY"))
    standby = std::strcmp(mode, "threads") == 0 ? Standby::kWithThreads : Standby::kUntilGpuRuntime;
  const char* reason = incompatibility();
  is_compatible = !reason;
  has_untrusted_filter = has_unknown_seccomp_filter();
  if (has_untrusted_filter)
    report_seccomp_filter();
  else if (reason)
    report_unrecorded(reason);
}

void map_process_page() {
  void* page = mmap(nullptr, kPageSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return;
  const bool is_wiped = madvise(page, kPageSize, MADV_WIPEONFORK) == 0;
  watch_thread_ends();
  process = static_cast<Process*>(page);
  // Only if needed: before glibc 2.36 this waits for a fork that the injector is holding back.
  if (!is_wiped || launch_option("watch_children"))
    __register_atfork(nullptr, nullptr, in_child_of_fork, nullptr);
}

// musl passes a constructor no arguments, but there the agent never starts.
__attribute__((constructor)) void on_load(int count, char** values) {
  argument_count = count;
  arguments = values;
  current_stage = Stage::kWaitingForConstructors;
  if (other_preloads() != OtherPreloads::kEarlier) on_libraries_constructed();
}

__attribute__((destructor)) void on_exit() {
  if (!process->recording) return;
  Writer thread;
  if (!thread) return;
  send_thread_end(*thread);
  auto end = wire::make<wire::ProcessEnd>();
  end.time = now();
  send(*thread, end);
}

}  // namespace

Process no_process;
Process* process = &no_process;

bool start_once() {
  static pthread_once_t inspected = PTHREAD_ONCE_INIT, mapped = PTHREAD_ONCE_INIT;
  KeepErrno keep;
  pthread_once(&inspected, inspect_process);
  if (is_compatible && !has_untrusted_filter) pthread_once(&mapped, map_process_page);
  return is_started();
}

void trust_seccomp_filters() {
  start_once();
  has_untrusted_filter = false;
}

// Other libraries' initializers reach this before a sanitizer's runtime has started.
__attribute__((no_sanitize("address", "thread", "undefined"))) Stage stage() {
  return Stage(__atomic_load_n(reinterpret_cast<std::underlying_type_t<Stage>*>(&current_stage),
                               __ATOMIC_SEQ_CST));
}

bool is_libc_ready() {
  return current_stage == Stage::kRunning || other_preloads() == OtherPreloads::kNone;
}

void on_libraries_constructed() {
  KeepErrno keep;
  current_stage = Stage::kRunning;
  if (!start_once()) return;
  fill_marker_slots();
  look_for_python();
  Writer();
  report_loaded_libraries();
  if (standby == Standby::kWithThreads) start_threads();
  // Until there is a control thread, an attach needs the injector. Yama must let the same user in,
  // as that thread would.
  if (standby == Standby::kUntilGpuRuntime) prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}

void on_gpu_runtime() {
  if (start_once() && standby != Standby::kOff && !process->has_threads) start_threads();
}

// The collector reads /proc too, but a short process may be gone by then.
void send_process_start(Thread& thread) {
  char command[1024];
  size_t size = 0;
  for (int i = 0; i < argument_count && arguments[i] && size < sizeof command; ++i) {
    const size_t length = std::min(std::strlen(arguments[i]) + 1, sizeof command - size);
    std::memcpy(command + size, arguments[i], length);
    size += length;
  }
  auto start = wire::make<wire::ProcessStart>();
  start.time = now();
  start.pid = getpid();
  start.ppid = getppid();
  start.command = intern(thread, command, size);
  send(thread, start);
}

}  // namespace gputap::agent
