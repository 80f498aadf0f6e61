#include "loader/fork_guard.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "loader/register_atfork.h"

namespace gputap::loader {
namespace {

constexpr int kPollMicroseconds = 100;
constexpr int kPollsBeforeFork = 10'000;
// The fork of a large process takes seconds.
constexpr int kPollsBeforeGuard = 50'000;

std::atomic<int> guarded_threads, forks;
// This thread's guards and its own fork. Only the outermost waits, or it would wait for itself.
__thread int depth;

void before_fork() {
  const int error = errno, own = depth++ > 0;
  ++forks;
  for (int i = 0; guarded_threads > own && i < kPollsBeforeFork; ++i) usleep(kPollMicroseconds);
  errno = error;
}

void in_parent() { --depth, --forks; }

void in_child() {
  guarded_threads = --depth > 0;
  forks = 0;
}

}  // namespace

void watch_forks() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { __register_atfork(before_fork, in_parent, in_child, nullptr); });
}

ForkGuard::ForkGuard() {
  if (depth++) return;
  ++guarded_threads;
  for (int i = 0; forks && i < kPollsBeforeGuard; ++i) {
    --guarded_threads;
    usleep(kPollMicroseconds);
    ++guarded_threads;
  }
}

ForkGuard::~ForkGuard() {
  if (--depth == 0) --guarded_threads;
}

int iterate_libraries(int (*visit)(dl_phdr_info*, size_t, void*), void* data) {
  const ForkGuard guard;
  return dl_iterate_phdr(visit, data);
}

void* load_library(const char* path, int flags) {
  const ForkGuard guard;
  return dlopen(path, flags);
}

}  // namespace gputap::loader
