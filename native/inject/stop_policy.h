// Decides which threads may be stopped with ptrace, or stopped again, without harm.
//
// A stop turns a transfer in progress into a short read or write, and restarts the timeout of a
// call such as epoll_wait.
#pragma once

#include <map>

#include "inject/outcome.h"
#include "inject/tracee.h"

namespace gputap::inject {

class StopPolicy {
 public:
  explicit StopPolicy(int pid) : pid_(pid) {}

  // Call it whenever a thread is polled, even one that cannot be stopped: it keeps a history.
  bool allows(int tid, bool is_running, bool is_transferring);
  void on_stop(int tid, const Registers& registers);
  // A stop restarted the thread's system call, and found no safe point.
  void on_restart(int tid);

 private:
  struct History {
    Deadline window_end{};
    uint64_t user_ticks = 0, system_ticks = 0;
    bool was_transferring = false, runs_in_user_mode = false, had_short_transfer = false;
    int restarts = 0;
    uint64_t voluntary_switches = 0;
  };

  void close_window(int tid, History& history) const;
  uint64_t voluntary_switches_of(int tid) const;

  int pid_;
  std::map<int, History> threads_;
};

}  // namespace gputap::inject
