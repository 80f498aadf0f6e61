#pragma once

#include "pystack/pystack.h"
#include "unwind/unwinder.h"
#include "wire/records/cpu.h"

namespace gputap::sampler {

using Flags = wire::CpuSample;

struct Sample {
  uint64_t time = 0, weight_ns = 0;
  uint32_t flags = 0;
  unwind::Stack native;
  std::vector<pystack::Frame> python;  // innermost first
};

// The index of the native frame that holds a stack address. The size of the outermost is not known.
inline std::optional<size_t> frame_holding(const unwind::Stack& stack, uint64_t address) {
  // Anything larger is the gap between a signal's alternate stack and the thread's stack.
  constexpr uint64_t kMaxFrameBytes = 1 << 20;
  for (size_t i = 1; i < stack.frames.size(); ++i) {
    const uint64_t start = stack.frames[i - 1].stack_pointer, end = stack.frames[i].stack_pointer;
    if (start <= address && address < end && end - start <= kMaxFrameBytes) return i - 1;
  }
  return std::nullopt;
}

}  // namespace gputap::sampler
