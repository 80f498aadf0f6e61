#include "inject/syscalls.h"

#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cinttypes>
#include <filesystem>

namespace gputap::inject {
namespace {

constexpr long kEpollWait2 = 441;

bool is_transfer(long number) {
  for (const long call : {SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendfile, SYS_splice,
                          SYS_recvfrom, SYS_recvmsg})
    if (number == call) return true;
  return false;
}

}  // namespace

Wait classify_syscall(long number, const uint64_t arguments[4]) {
  switch (number) {
    case SYS_futex: {
      const int command = arguments[1] & FUTEX_CMD_MASK;
      if (command == FUTEX_WAIT) return arguments[3] ? Wait::kRestartable : Wait::kMaybeLock;
      return command == FUTEX_WAIT_BITSET ? Wait::kRestartable : Wait::kOther;
    }
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_read:
    case SYS_readv:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_flock:
      return Wait::kRestartable;
    // With MSG_WAITALL, a stop would cause a short read.
    case SYS_recvfrom:
      return arguments[3] & MSG_WAITALL ? Wait::kOther : Wait::kNeedsRestart;
    case SYS_recvmsg:
      return arguments[2] & MSG_WAITALL ? Wait::kOther : Wait::kNeedsRestart;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case kEpollWait2:
    case SYS_rt_sigtimedwait:
    case SYS_accept:
    case SYS_accept4:
    case SYS_semop:
    case SYS_semtimedop:
      return Wait::kNeedsRestart;
    default:
      return Wait::kOther;
  }
}

std::vector<int> rank_threads(int pid, const Image& image, StopPolicy& stop_policy) {
  std::vector<std::pair<Wait, int>> ranked;
  std::error_code error;
  for (std::filesystem::directory_iterator next("/proc/" + std::to_string(pid) + "/task", error),
       end;
       !error && next != end; next.increment(error)) {
    const int tid = std::stoi(next->path().filename());
    const std::string text = read_proc(pid, "task/" + std::to_string(tid) + "/syscall");
    long number = -1;
    uint64_t arguments[4];
    Wait wait = Wait::kRunning;
    if (std::sscanf(text.c_str(), "%ld %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64, &number,
                    &arguments[0], &arguments[1], &arguments[2], &arguments[3]) == 5) {
      // pthread_create needs the loader's lock, which that thread may be about to acquire.
      if (number == SYS_futex && image.is_in_loader(arguments[0])) return {};
      wait = classify_syscall(number, arguments);
    }
    const bool is_transferring = wait == Wait::kOther && is_transfer(number);
    if (stop_policy.allows(tid, wait == Wait::kRunning, is_transferring) && wait != Wait::kOther)
      ranked.emplace_back(wait, tid);
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<int> tids;
  for (const auto& [wait, tid] : ranked) tids.push_back(tid);
  return tids;
}

}  // namespace gputap::inject
