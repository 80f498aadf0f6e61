// Samples the program counters of CUDA contexts. The caller holds the controller's lock.
//
// Turning it on or off while any thread launches hangs the program, so `enable` and `disable` run
// only at a safe point, with the other threads held.
#pragma once

#include "cuda/collector.h"
#include "cuda/library.h"

namespace gputap::cuda::pc_sampling {

extern const Collector kCollector;

bool is_wanted();
// Without the lock. A short attach should not be over before sampling has begun.
void wait_for_first_attempt();
// Without the lock. True once after each start that holds a thread for the counter check.
bool take_first_safe_point();
// Whether this context is neither sampled nor refused, and its GPU's counters are free right now.
bool may_enable(CUcontext context);
void enable(CUcontext context);
void disable(CUcontext context);
void disable_all();
bool is_on();
// Before activity is disabled.
void disable_module_callbacks();

}  // namespace gputap::cuda::pc_sampling
