// Stops one thread at a time with ptrace, so that `gputap hang` can read its stack.
//
// Each line of input is a thread's id, or 0, and resumes the previous one. The reply is a line: the
// thread's user_regs_struct in hexadecimal, or nothing if it could not be stopped.
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <optional>

#include "inject/safe_point.h"

using namespace gputap::inject;

namespace {

constexpr int kStopTimeoutMs = 500, kMaxStopMs = 1000;

bool stop(Tracee& tracee) try {
  if (!tracee.seize()) return false;
  tracee.interrupt();
  const Tracee::Stop how = tracee.wait(after_ms(kStopTimeoutMs));
  // A tracee that does not stop can be detached only by our exit.
  if (how == Tracee::kTimedOut) _exit(1);
  if (how == Tracee::kInterrupted) restart_interrupted_syscall(tracee);
  return how != Tracee::kGone;
} catch (const Outcome&) {
  return false;
}

}  // namespace

int main() {
  // No signal may kill us between stopping a thread and restarting its system call.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  std::setvbuf(stdin, nullptr, _IONBF, 0);
  std::optional<Tracee> stopped;
  for (char line[32];;) {
    if (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, kMaxStopMs) == 0) stopped.reset();
    if (!std::fgets(line, sizeof line, stdin)) return 0;
    stopped.reset();
    if (const int tid = std::atoi(line); tid > 0 && stop(stopped.emplace(tid))) {
      const Registers registers = stopped->registers();
      const auto* bytes = reinterpret_cast<const unsigned char*>(&registers);
      for (size_t index = 0; index < sizeof registers; ++index) std::printf("%02x", bytes[index]);
    }
    std::puts("");
    std::fflush(stdout);
  }
}
