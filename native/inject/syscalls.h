// Which system calls a thread can be interrupted in without the program noticing.
#pragma once

#include <vector>

#include "inject/image.h"
#include "inject/stop_policy.h"

namespace gputap::inject {

enum class Wait {
  kRestartable,
  kRunning,
  kNeedsRestart,  // a stop makes it fail with EINTR, unless we ask the kernel to restart it
  kMaybeLock,     // an untimed futex wait, as libc's own locks use
  kOther,
};

Wait classify_syscall(long number, const uint64_t arguments[4]);

// The threads worth trying, best first. None while a thread waits for the dynamic loader.
std::vector<int> rank_threads(int pid, const Image& image, StopPolicy& stop_policy);

}  // namespace gputap::inject
