#include "cuda/callers.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace gputap::cuda::callers {
namespace {

// By thread id. Two that share a slot only make us wait for a thread needlessly.
constexpr int kSlots = 4096;
std::atomic<bool> has_called[kSlots];

bool is_asleep_or_gone(int tasks, long tid) {
  char text[128];
  std::snprintf(text, sizeof text, "%ld/stat", tid);
  const int file = openat(tasks, text, O_RDONLY | O_CLOEXEC);
  if (file < 0) return true;
  const ssize_t size = read(file, text, sizeof text - 1);
  close(file);
  if (size <= 0) return true;
  text[size] = 0;
  const char* name_end = std::strrchr(text, ')');
  return name_end && std::strchr("SZX", name_end[2]);
}

}  // namespace

void add_this_thread() { has_called[syscall(SYS_gettid) % kSlots] = true; }

void forget() {
  for (std::atomic<bool>& slot : has_called) slot.store(false, std::memory_order_relaxed);
}

bool are_others_asleep() {
  DIR* tasks = opendir("/proc/self/task");
  if (!tasks) return false;
  const long own = syscall(SYS_gettid);
  bool are_asleep = true;
  for (const dirent* entry; are_asleep && (entry = readdir(tasks));)
    if (const long tid = std::atol(entry->d_name); tid && tid != own && has_called[tid % kSlots])
      are_asleep = is_asleep_or_gone(dirfd(tasks), tid);
  closedir(tasks);
  return are_asleep;
}

}  // namespace gputap::cuda::callers
