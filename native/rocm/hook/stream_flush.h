// Makes HIP report the work of streams that the program does not synchronize.
//
// HIP reports a stream's commands in batches: when the host synchronizes with the stream, or after
// 1,000 of them. hipStreamQuery ends a batch without waiting, unless the last command was an event
// record or a DMA copy. hipStreamSynchronize always does, and returns at once on an idle stream.
// Neither adds a dependency between streams. docs/design-rocm.md has the hazards.
#pragma once

#include "rocm/calls.h"

namespace gputap::rocm::hook::stream_flush {

void bind(void* hip, int major_version);

// Whether this thread is inside one of our own HIP calls, or between `enter` and `leave`.
bool is_inside();
// Whether a flush must not meet this call on its stream.
bool must_follow(const calls::Plan& plan);
// Around such a call. `correlation_id` is zero unless it issues work that is recorded.
void enter(const calls::Plan& plan, const void* parameters, uint64_t correlation_id);
void leave(const calls::Plan& plan);

enum class Urgency { kPeriodic, kNow };
// For the worker.
void flush(Urgency urgency);
// As of the last `flush`, and of calls since.
bool has_unreported_work();
// Stops waiting for it.
void abandon();

}  // namespace gputap::rocm::hook::stream_flush
