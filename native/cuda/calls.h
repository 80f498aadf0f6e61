// Receives CUPTI's callbacks on the program's threads, and records the calls.
#pragma once

#include "cuda/collector.h"
#include "cuda/library.h"

namespace gputap::cuda::calls {

extern const Collector kCollector;

void callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
// Before cuptiSubscribe: calls that are open now will report no exit.
void begin_subscription();

// Launches will have no activity record from now on, and that is no further loss.
void expect_no_work();
// Per-dispatch sampling stops only at a safe point. Until then launches are recorded while paused.
void record_sampled_launches(bool on);
// CUPTI finishes starting to sample inside the next launch, whose time is therefore ours.
void blame_next_launch_on_sampling();
// Since CUPTI was last finalized.
uint64_t graph_launches();

}  // namespace gputap::cuda::calls
