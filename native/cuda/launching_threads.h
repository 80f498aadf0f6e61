// Knows the threads that launch work in a program with graphs, and where they are.
//
// A traced launch that is under way as cuptiFinalize begins kills the program, and nothing can stop
// a thread that wakes up to launch in those 50 us. So each such thread must be accounted for.
#pragma once

#include <cstdint>

namespace gputap::cuda::launching_threads {

// On the thread itself.
void note_launch();
void set_parked(bool is_parked);

struct Tolerance {
  // A thread that has launched nothing for this long is ignored.
  uint64_t quiet_for;
  // So is one that waits for another thread with no timeout, as an idle member of a pool does.
  bool ignores_blocked;
};

// Whether every other one is parked, has ended, or is to be ignored.
bool are_accounted_for(Tolerance tolerance);

}  // namespace gputap::cuda::launching_threads
