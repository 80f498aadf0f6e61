// Samples the program counters of CUDA contexts. The caller holds the back end's lock.
//
// Turning it on or off from another thread hangs a program that is launching, so `enable` and
// `disable` run only as one of the program's own calls ends.
#pragma once

#include "cuda/library.h"

namespace gputap::cuda::pc_sampling {

// Contexts that were refused are tried again.
bool wants_dispatches();
void forget_refusals();
// Neither sampled nor refused.
bool is_new(CUcontext context);
void enable(CUcontext context);
void disable(CUcontext context);
void disable_all();
bool is_on();
// Any thread may call it.
void drain();

}  // namespace gputap::cuda::pc_sampling
