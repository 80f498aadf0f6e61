// The `threading` locks that a process's frames can see, to explain a wait for one.
#pragma once

#include "pystack/pystack.h"

namespace gputap::pystack {

struct LockReference {
  Address lock;
  uint32_t depth;    // of the frame, as Process::stack counts
  std::string name;  // the expression for it in that frame, such as `self.lock`; may be empty
  bool is_held;      // by a `with` statement of that frame
};

// A plain lock does not record its owner, nor a sleeping thread its lock. So this searches the
// variables of a blocked thread's innermost frames. A lock may be listed twice, or be stale.
class LockFinder {
 public:
  explicit LockFinder(Process& process) : process_(process), objects_(process.objects()) {}

  std::vector<LockReference> search(const Thread& thread, uint32_t max_frames);
  // An attribute of the innermost frame's `self`, such as the `_ident` of the thread being joined.
  uint64_t number_of_self(const Thread& thread, const char* attribute);

 private:
  using Named = std::vector<std::pair<Address, std::string>>;

  Address lock_in(Address value);
  void add_variable(Address name, Address value, Named& found);
  const Named& globals(Address dict);
  uint32_t live_slots(const RawFrame& frame);

  Process& process_;
  const Objects& objects_;
  std::unordered_map<Address, Named> globals_;
};

}  // namespace gputap::pystack
