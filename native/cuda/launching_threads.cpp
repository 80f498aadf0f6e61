#include "cuda/launching_threads.h"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

#include "cuda/library.h"

namespace gputap::cuda::launching_threads {
namespace {

struct alignas(64) Slot {
  std::atomic<pid_t> tid;  // zero if it is free
  std::atomic<uint64_t> last_launch;
  std::atomic<bool> is_parked;
};

// `overflow` is shared by the threads that found no slot, and `exempt` by those that need none.
Slot slots[256], overflow, exempt;
thread_local Slot* own_slot;

bool has_ended(pid_t tid) {
  const int saved = errno;
  const bool is_gone = syscall(SYS_tgkill, getpid(), tid, 0) != 0 && errno == ESRCH;
  errno = saved;
  return is_gone;
}

Slot* take_slot() {
  // PyTorch's autograd threads run only while another launching thread waits for them.
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  if (starts(name, "pt_autograd")) return &exempt;
  const pid_t own = syscall(SYS_gettid);
  for (Slot& slot : slots)
    if (pid_t tid = slot.tid;
        (!tid || has_ended(tid)) && slot.tid.compare_exchange_strong(tid, own))
      return &slot;
  return &overflow;
}

bool is_blocked_without_timeout(pid_t tid) {
  const std::string path = "/proc/self/task/" + std::to_string(tid) + "/syscall";
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (!file) return false;
  long number;
  unsigned long operation, timeout;
  const int fields = std::fscanf(file, "%ld %*x %lx %*x %lx", &number, &operation, &timeout);
  std::fclose(file);
  if (fields != 3 || number != SYS_futex) return false;
  operation &= FUTEX_CMD_MASK & 0xff;
  return (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) && !timeout;
}

}  // namespace

void note_launch() {
  if (!own_slot) own_slot = take_slot();
  own_slot->last_launch.store(host->now(), std::memory_order_relaxed);
}

void set_parked(bool is_parked) {
  if (own_slot) own_slot->is_parked = is_parked;
}

bool are_accounted_for(Tolerance tolerance) {
  const auto is_recent = [&](const Slot& slot) {
    const uint64_t last = slot.last_launch;
    return last && last + tolerance.quiet_for > host->now();
  };
  for (const Slot& slot : slots) {
    if (&slot == own_slot || slot.is_parked || !is_recent(slot) || has_ended(slot.tid)) continue;
    if (!tolerance.ignores_blocked || !is_blocked_without_timeout(slot.tid)) return false;
  }
  return !is_recent(overflow);
}

}  // namespace gputap::cuda::launching_threads
