// What /proc says about a process's threads. No descriptor is kept for any of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sampler/descriptor.h"

namespace gputap::sampler {

struct Status {
  std::string name;
  bool is_runnable;
  uint64_t cpu_ticks;
};

// From schedstat. While these stay the same, a sleeping thread has not run.
struct SchedStat {
  uint64_t running_ns = 0, queued_ns = 0, timeslices = 0;

  // A kernel that keeps no such statistics gives only zeros.
  bool is_unchanged(const SchedStat& before) const {
    return timeslices && timeslices == before.timeslices && running_ns == before.running_ns;
  }
};

struct Blocked {
  uint64_t futex;  // that it sleeps on, or zero
  uint64_t stack_pointer, program_counter;
};

class Tasks {
 public:
  explicit Tasks(int pid);

  std::vector<int> list() const;
  // Changes with the number of threads.
  uint64_t count_hint() const;
  // Differs after an exec.
  std::string image(int tid) const;
  // A thread's id in its own PID namespace, or zero if it is gone.
  int own_id(int tid) const;
  // None if the thread has ended.
  std::optional<Status> status(int tid) const;
  SchedStat schedstat(int tid) const;
  // None if it is running, or if we may not trace it.
  std::optional<Blocked> blocked(int tid) const;

 private:
  std::string read(int tid, const char* name) const;
  int read_own_id(int tid) const;

  Descriptor folder_;  // immune to the reuse of its pid
  bool is_nested_;
};

}  // namespace gputap::sampler
