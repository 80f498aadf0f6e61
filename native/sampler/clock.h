#pragma once

#include <cstdint>
#include <ctime>

namespace gputap::sampler {

constexpr uint64_t kMillisecond = 1'000'000, kSecond = 1000 * kMillisecond;

inline uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace gputap::sampler
