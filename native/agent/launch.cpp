#include "agent/launch.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "agent/compatibility.h"
#include "agent/recording.h"

namespace gputap::agent {
namespace {

constexpr int kConnectWaitMs = 3000;
constexpr char kCounterSuffix[] = ".seccomp";

char collector_path[sizeof(sockaddr_un::sun_path) - 1];
char run_id[64];
char launch_options[wire::kOptionsSize];

bool is_trusted(int connection) {
  ucred peer;
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == geteuid() || peer.uid == 0);
}

bool connect_to(int connection, bool is_abstract) {
  sockaddr_un address{AF_UNIX, {}};
  std::strcpy(address.sun_path + is_abstract, collector_path);
  const socklen_t size = offsetof(sockaddr_un, sun_path) + std::strlen(collector_path) + 1;
  return connect(connection, reinterpret_cast<sockaddr*>(&address), size) == 0;
}

// The path works from another network namespace; the abstract name from another user or /tmp.
int open_connection() {
  const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (connection < 0) return -1;
  const timeval limit{2, 0};
  setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  if ((connect_to(connection, false) || connect_to(connection, true)) && is_trusted(connection))
    return connection;
  close(connection);
  return -1;
}

// Passes `memory`, or the reason why there is none. A slow collector does not block the program.
bool send_hello(int connection, int memory, const char* reason) {
  char text[256];
  std::snprintf(text, sizeof text, "%s\n%s\n%s", run_id, reason, program_invocation_short_name);
  iovec body{text, std::strlen(text)};
  msghdr message{nullptr, 0, &body, 1, nullptr, 0, 0};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {};
  if (memory >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof memory);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &memory, sizeof memory);
  }
  return sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

wire::Region* connect_to_collector() {
  if (is_self_sandboxed()) return nullptr;
  if (has_unknown_seccomp_filter()) {
    report_seccomp_filter();
    return nullptr;
  }
  const int connection = open_connection();
  if (connection < 0) return nullptr;
  wire::Region* region = nullptr;
  if (const int memory = prepare_recording(launch_options, &region); memory >= 0) {
    if (!send_hello(connection, memory, "")) {
      discard_region(region);
      region = nullptr;
    }
    close(memory);
  }
  if (!region) send_hello(connection, -1, "no_memory");
  close(connection);
  return region;
}

}  // namespace

void read_launch_variables() {
  const char* path = secure_getenv("GPUTAP_COLLECTOR");
  const char* id = secure_getenv("GPUTAP_RUN_ID");
  const char* options = secure_getenv("GPUTAP_OPTIONS");
  if (!path || !id || !options || std::strlen(path) >= sizeof collector_path) return;
  std::strcpy(collector_path, path);
  std::strncpy(run_id, id, sizeof run_id - 1);
  std::strncpy(launch_options, options, sizeof launch_options - 2);
  std::replace(launch_options, launch_options + sizeof launch_options, '\n', '\0');
}

const char* launch_option(const char* name) { return find_option(launch_options, name); }

bool reach_collector() {
  enum : uint32_t { kUntried, kTrying, kTried };
  if (!*collector_path || !is_started() || process->has_tried_collector == kTried)
    return process->recording;
  uint32_t expected = kUntried;
  if (!process->has_tried_collector.compare_exchange_strong(expected, kTrying)) {
    wire::wait(process->has_tried_collector, kTrying, kConnectWaitMs);
    return process->recording;
  }
  if (wire::Region* region = process->region ? nullptr : connect_to_collector())
    begin_recording(region, true);
  process->has_tried_collector = kTried;
  if (!is_self_sandboxed()) wire::wake(process->has_tried_collector);
  return process->recording;
}

void report_unrecorded(const char* reason) {
  const int connection = *collector_path ? open_connection() : -1;
  if (connection < 0) return;
  send_hello(connection, -1, reason);
  close(connection);
}

// Takes a byte from a FIFO that the collector has filled: only calls that the loader has just made.
void report_seccomp_filter() {
  if (!*collector_path) return;
  char path[sizeof collector_path + sizeof kCounterSuffix];
  std::snprintf(path, sizeof path, "%s%s", collector_path, kCounterSuffix);
  const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return;
  char byte;
  [[maybe_unused]] const ssize_t size = read(fd, &byte, 1);
  close(fd);
}

}  // namespace gputap::agent
