#include "inject/stop_policy.h"

#include <sys/syscall.h>

#include <sstream>

namespace gputap::inject {
namespace {

constexpr int kWindowMs = 50, kMaxRestarts = 3, kFieldsBeforeUserTime = 11;
// PIPE_BUF: a smaller write to a pipe is atomic.
constexpr long kAtomicBytes = 4096;

}  // namespace

// /proc also says "running" inside a system call, so the thread must first be seen in user mode.
bool StopPolicy::allows(int tid, bool is_running, bool is_transferring) {
  History& history = threads_[tid];
  if (is_transferring) {
    history.was_transferring = true;
    history.runs_in_user_mode = false;
  }
  if (Clock::now() >= history.window_end) close_window(tid, history);
  if (history.restarts >= kMaxRestarts) {
    // The first sleep after our stop is in the same call.
    if (voluntary_switches_of(tid) < history.voluntary_switches + 2) return false;
    history.restarts = kMaxRestarts - 1;
  }
  return !is_running || (history.runs_in_user_mode && !history.had_short_transfer);
}

void StopPolicy::on_stop(int tid, const Registers& registers) {
  const long call = registers.orig_rax, transferred = registers.rax;
  const bool is_plain = call == SYS_read || call == SYS_write || call == SYS_sendto;
  const bool is_vectored = call == SYS_readv || call == SYS_writev || call == SYS_sendmsg;
  if (transferred >= kAtomicBytes &&
      (is_vectored || (is_plain && transferred < long(registers.rdx))))
    threads_[tid].had_short_transfer = true;
}

void StopPolicy::on_restart(int tid) {
  ++threads_[tid].restarts;
  threads_[tid].voluntary_switches = voluntary_switches_of(tid);
}

void StopPolicy::close_window(int tid, History& history) const {
  const std::string stat = read_proc(pid_, "task/" + std::to_string(tid) + "/stat");
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < kFieldsBeforeUserTime; ++field) fields >> skipped;
  uint64_t user = 0, system = 0;
  fields >> user >> system;
  const bool is_first = history.window_end == Deadline{};
  history.runs_in_user_mode = !is_first && !history.was_transferring &&
                              (user > history.user_ticks || system == history.system_ticks);
  history.was_transferring = false;
  history.user_ticks = user;
  history.system_ticks = system;
  history.window_end = after_ms(kWindowMs);
}

uint64_t StopPolicy::voluntary_switches_of(int tid) const {
  const std::string status = read_proc(pid_, "task/" + std::to_string(tid) + "/status");
  const std::string name = "\nvoluntary_ctxt_switches:";
  const size_t at = status.find(name);
  return at == status.npos ? 0 : std::stoull(status.substr(at + name.size()));
}

}  // namespace gputap::inject
