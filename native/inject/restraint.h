// Keeps the injector off threads that a stop, or another one, would harm.
//
// A stop makes a transfer that is under way return early with part of its bytes, and starts the
// timeout of a call such as epoll_wait again.
#pragma once

#include <map>

#include "inject/outcome.h"
#include "inject/tracee.h"

namespace gputap::inject {

class Restraint {
 public:
  explicit Restraint(int pid) : pid_(pid) {}

  // Call it at each look at a thread, also one that cannot be stopped: it learns from them all.
  bool allows(int tid, bool is_running, bool is_transferring);
  void saw_stop(int tid, const Registers& registers);
  // The thread's call was started again, in vain.
  void saw_restart(int tid);

 private:
  struct History {
    Deadline window_end{};
    uint64_t user_ticks = 0, system_ticks = 0;
    bool was_transferring = false, runs_own_code = false, was_cut = false;
    int restarts = 0;
    uint64_t sleeps = 0;
  };

  void close_window(int tid, History& history) const;
  uint64_t sleeps_of(int tid) const;

  int pid_;
  std::map<int, History> threads_;
};

}  // namespace gputap::inject
