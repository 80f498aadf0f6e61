// Both sides of AMD's attach: with FAKE_ATTACHER the library that asks, and else the thread that is
// made to call. They talk through a socket, where AMD's use ptrace.
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <thread>

#include "fake.h"

namespace {

sockaddr_un address_of(int pid) {
  sockaddr_un address{AF_UNIX, {}};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "gputap-fake-attach-%d", pid);
  return address;
}

}  // namespace

#ifdef FAKE_ATTACHER
extern "C" int rocattach_attach(int pid) {
  std::string variables;
  uint32_t count = 0;
  for (char** next = environ; *next; ++next)
    if (std::string pair = *next; pair.rfind("ROCP", 0) == 0) {
      pair[pair.find('=')] = '\0';
      variables += pair + '\0';
      ++count;
    }
  std::string message = fake::setting("ROCPROF_ATTACH_TOOL_LIBRARY") + '\0';
  message.append(reinterpret_cast<char*>(&count), sizeof count).append(variables);
  const int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  const sockaddr_un address = address_of(pid);
  char status = 1;
  if (connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      send(connection, message.data(), message.size(), 0) > 0)
    recv(connection, &status, 1, 0);
  return status;
}
#else
extern "C" int rocprofiler_register_attach(const char* environment, const char* tool);

static int served;
extern "C" int fake_attaches_served() { return served; }

__attribute__((constructor)) static void start() {
  const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  const sockaddr_un address = address_of(getpid());
  fake::require(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
                    listen(listener, 1) == 0,
                "the socket is free");
  std::thread thread([listener] {
    for (int connection; (connection = accept(listener, nullptr, nullptr)) >= 0;
         close(connection)) {
      char message[8192] = {};
      recv(connection, message, sizeof message - 1, 0);
      ++served;
      const char status = rocprofiler_register_attach(message + std::strlen(message) + 1, message);
      send(connection, &status, 1, 0);
    }
  });
  pthread_setname_np(thread.native_handle(), "rocp-bg-attach");
  thread.detach();
}
#endif
