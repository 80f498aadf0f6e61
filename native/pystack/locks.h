// The `threading` locks that a process's frames can see, to explain a wait for one.
#pragma once

#include "pystack/pystack.h"

namespace gputap::pystack {

struct LockSighting {
  Address lock;
  uint32_t depth;    // of the frame, as Process::stack counts
  std::string name;  // by which that frame's code would call it, such as `self.lock`; may be empty
  bool is_held;      // by a `with` statement of that frame
};

// A plain lock keeps no owner, and a sleeping thread no note of its lock. So this searches the
// variables of a still thread's innermost frames. A lock may come twice, and may be long gone.
class LockFinder {
 public:
  explicit LockFinder(Process& process) : process_(process), objects_(process.objects()) {}

  std::vector<LockSighting> search(const Thread& thread, uint32_t most_frames);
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
