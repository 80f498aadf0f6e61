// Tells whether a thread's Python stack, read a moment after a sample, belongs to that sample.
//
// It does as far as the thread's live stack still equals the copy that the kernel took.
#pragma once

#include "sampler/sample.h"

namespace gputap::sampler {

// The part of a thread's stack that a sample's frames occupied, as it is now.
class LiveStack {
 public:
  void read(int tid, const unwind::Stack& native);
  // Flags::kCallersAgree and Flags::kLeafAgrees, where they hold. `sample` has Python frames.
  uint32_t consistency(const Sample& sample, unwind::Memory& sampled) const;

 private:
  uint64_t start_ = 0;
  std::string bytes_;
};

}  // namespace gputap::sampler
