// Makes CUPTI's correlation ids unique within a recording, and knows those of unrecorded calls.
//
// Any thread may call it, but for `resume` and `after_finalize`.
// Activity can stay enabled while nothing is recorded, so its records are filtered by their call.
#pragma once

#include <atomic>
#include <cstdint>

namespace gputap::cuda::correlation {

// CUPTI's ids start again after cuptiFinalize, so the high half counts those in this recording.
inline std::atomic<uint64_t> epoch;

inline uint64_t unique(uint64_t id) { return id ? epoch.load(std::memory_order_relaxed) + id : 0; }

void add_unrecorded(uint32_t id);
// Of the work with this id, which began at `start`.
bool is_unrecorded(uint32_t id, uint64_t start);

// Calls are recorded from now on.
void resume();
void after_finalize();

}  // namespace gputap::cuda::correlation
