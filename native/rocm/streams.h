// Numbers streams by the handles in calls. The SDK's own numbering (1.0) throws at a stream that
// was created while it was stopped.
#pragma once

#include <cstdint>

namespace gputap::rocm::streams {

constexpr uint64_t kLegacyHandle = 1, kPerThreadHandle = 2;

// Zero for the default stream, as in AMD's tools.
uint32_t number(uint64_t handle);
void created(uint64_t handle, uint32_t flags, int32_t priority);
void destroyed(uint64_t handle);

}  // namespace gputap::rocm::streams
