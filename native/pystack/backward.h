// PyTorch runs a backward pass on threads of its own, which have no Python frames. The line that a
// user can act on is in the thread that waits for them, so this finds that thread's stack.
#pragma once

#include "pystack/own.h"

namespace gputap::pystack::own {

// Another thread can run on or exit at any time, so it is read with process_vm_readv. All zeros is
// a valid state.
class BackwardCaller {
 public:
  // The calling thread's, if it is an autograd thread. They last as long as the process.
  static BackwardCaller* of_this_thread();

  struct Found {
    Address frame;         // zero unless exactly one thread is waiting for a backward pass
    uint64_t fingerprint;  // of that frame and its callers
  };

  // Usually one system call.
  Found find(const Interpreter& python, Address own_state, uint64_t now_ns);
  int pid() const { return pid_; }

 private:
  Found find_in_thread(const Memory& memory, const Layout& layout, Address state);
  void find_backward_code(const Memory& memory, const Layout& layout, Address state);
  Found search(const Interpreter& python, Address own_state);

  int pid_;
  Address state_;  // of the last caller
  Address code_;   // of the function in which callers wait
  bool has_several_callers_;
  uint32_t failures_;
  uint64_t searched_ns_;
  PageCache cache_;
};

}  // namespace gputap::pystack::own
