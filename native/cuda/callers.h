// Remembers which threads call CUDA, to ask the kernel what they are doing.
//
// Traffic counts a thread only between our callbacks. One that has lost its core just before or
// after them is still in CUPTI's code, and would wake up to memory that cuptiFinalize has freed.
#pragma once

namespace gputap::cuda::callers {

void add_this_thread();
void forget();
bool are_others_asleep();

}  // namespace gputap::cuda::callers
