#include "agent/launch.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdlib>

#include "agent/marker_slots.h"
#include "agent/python.h"
#include "agent/recording.h"
#include "agent/texts.h"
#include "agent/threads.h"
#include "agent/transport.h"
#include "agent/worker.h"
#include "wire/records/process.h"

namespace gputap::agent {
namespace {

// Stands in until the agent has started, and for good if it cannot.
Process no_process;
static_assert(sizeof(Process) <= 4096);

// Copied at the start, since a program may change its environment.
sockaddr_un collector;
char launch_options[wire::kOptionsSize];
int argument_count;
char** arguments;

bool is_trusted(int connection) {
  ucred peer;
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == geteuid() || peer.uid == 0);
}

// Needs no answer, so a slow collector does not hold the program up.
bool hand_over(int connection, int memory) {
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {};
  char byte = 0;
  iovec body{&byte, 1};
  msghdr message{nullptr, 0, &body, 1, control, sizeof control, 0};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(sizeof memory);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &memory, sizeof memory);
  return sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

wire::Region* connect_to_collector() {
  const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (connection < 0) return nullptr;
  const timeval limit{2, 0};
  setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  wire::Region* region = nullptr;
  if (connect(connection, reinterpret_cast<sockaddr*>(&collector), sizeof collector) == 0 &&
      is_trusted(connection)) {
    if (const int memory = prepare_recording(launch_options, &region); memory >= 0) {
      if (!hand_over(connection, memory)) {
        discard_region(region);
        region = nullptr;
      }
      close(memory);
    }
  }
  close(connection);
  return region;
}

void in_child_of_fork() {
  // Kernels before 4.14, and some sandboxes, do not wipe the page.
  std::memset(static_cast<void*>(process), 0, sizeof(Process));
  if (find_option(launch_options, "watch_children")) Writer();
}

void read_environment() {
  const char* path = secure_getenv("GPUTAP_COLLECTOR");
  const char* options = secure_getenv("GPUTAP_OPTIONS");
  if (!path || !options || std::strlen(path) >= sizeof collector.sun_path) return;
  collector.sun_family = AF_UNIX;
  std::strcpy(collector.sun_path, path);
  std::strncpy(launch_options, options, sizeof launch_options - 2);
  std::replace(launch_options, launch_options + sizeof launch_options, '\n', '\0');
}

void start() {
  const auto first = reinterpret_cast<const Host* (*)()>(dlsym(RTLD_DEFAULT, "gputap_host_v1"));
  if (first && first() != &host) return;
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return;
  const bool is_wiped = madvise(page, 4096, MADV_WIPEONFORK) == 0;
  watch_thread_ends();
  read_environment();
  process = static_cast<Process*>(page);
  // Only if needed: before glibc 2.36 this waits for a fork that the injector is holding back.
  if (!is_wiped || find_option(launch_options, "watch_children"))
    pthread_atfork(nullptr, nullptr, in_child_of_fork);
}

__attribute__((constructor)) void on_load(int count, char** values) {
  KeepErrno keep;
  argument_count = count;
  arguments = values;
  if (!start_once()) return;
  fill_marker_slots();
  look_for_python();
  Writer();
  if (secure_getenv("GPUTAP_STANDBY")) start_threads();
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

Process* process = &no_process;

bool start_once() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  return process != &no_process;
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

bool reach_collector() {
  if (!collector.sun_family || process->has_tried_collector == 2) return process->recording;
  uint32_t untried = 0;
  if (!process->has_tried_collector.compare_exchange_strong(untried, 1)) {
    wire::wait(process->has_tried_collector, 1, 3000);
    return process->recording;
  }
  if (wire::Region* region = process->region ? nullptr : connect_to_collector())
    begin_recording(region, true);
  process->has_tried_collector = 2;
  wire::wake(process->has_tried_collector);
  return process->recording;
}

}  // namespace gputap::agent
