// Holds one thread at a time still, so that `gputap hang` can read its stack.
//
// Each line of input is a thread's id, or 0, and lets the last one go. The answer is a line: the
// thread's user_regs_struct in hexadecimal, or nothing if it could not be stopped.
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <optional>

#include "inject/safe_point.h"

using namespace gputap::inject;

namespace {

constexpr int kStopPatienceMs = 500, kLongestHoldMs = 1000;

bool stop(Tracee& tracee) try {
  if (!tracee.seize()) return false;
  tracee.interrupt();
  const Tracee::Stop how = tracee.wait(after_ms(kStopPatienceMs));
  // Only our exit can let go of a thread that does not stop.
  if (how == Tracee::kTimedOut) _exit(1);
  if (how == Tracee::kInterrupted) hide_interruption(tracee);
  return how != Tracee::kGone;
} catch (const Outcome&) {
  return false;
}

}  // namespace

int main() {
  // No signal may end us between a stop and hiding it.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  std::setvbuf(stdin, nullptr, _IONBF, 0);
  std::optional<Tracee> held;
  for (char line[32];;) {
    if (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, kLongestHoldMs) == 0) held.reset();
    if (!std::fgets(line, sizeof line, stdin)) return 0;
    held.reset();
    if (const int tid = std::atoi(line); tid > 0 && stop(held.emplace(tid))) {
      const Registers registers = held->registers();
      const auto* bytes = reinterpret_cast<const unsigned char*>(&registers);
      for (size_t index = 0; index < sizeof registers; ++index) std::printf("%02x", bytes[index]);
    }
    std::puts("");
    std::fflush(stdout);
  }
}
