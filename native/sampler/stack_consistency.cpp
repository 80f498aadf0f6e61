#include "sampler/stack_consistency.h"

#include <algorithm>

namespace gputap::sampler {

constexpr uint64_t kWord = 8, kMaxBytes = 64 << 10;

void LiveStack::read(int tid, const unwind::Stack& native) {
  if (native.frames.empty()) return bytes_.clear();
  start_ = native.frames.front().stack_pointer;
  bytes_.resize(std::min(native.frames.back().stack_pointer - start_, kMaxBytes));
  const iovec local{bytes_.data(), bytes_.size()};
  const iovec remote{reinterpret_cast<void*>(start_), bytes_.size()};
  bytes_.resize(std::max<ssize_t>(process_vm_readv(tid, &local, 1, &remote, 1, 0), 0));
}

uint32_t LiveStack::consistency(const Sample& sample, unwind::Memory& sampled) const {
  const std::vector<unwind::Frame>& frames = sample.native.frames;
  unwind::StackCopy later(start_, bytes_.data(), bytes_.size());
  const auto is_same = [&](uint64_t address) {
    return sampled.word(address) == later.word(address);
  };
  const auto has_same_return_addresses = [&](size_t first) {
    return std::all_of(frames.begin() + std::min(first, frames.size()), frames.end(),
                       [&](const unwind::Frame& f) { return is_same(f.stack_pointer - kWord); });
  };

  const auto entry = std::find_if(sample.python.begin(), sample.python.end(),
                                  [](const pystack::Frame& frame) { return frame.is_entry; });
  if (entry == sample.python.end() || frames.empty()) return 0;
  const std::optional<size_t> evaluator = frame_holding(sample.native, entry->stack_address);
  if (!evaluator) {
    // Either the copy ends before the evaluator's frame, or that call began after the sample.
    const bool is_beyond = entry->stack_address >= frames.back().stack_pointer;
    return is_beyond && frames.size() > 1 && has_same_return_addresses(1)
               ? Flags::kCallersAgree | Flags::kLeafAgrees
               : 0;
  }
  if (!has_same_return_addresses(*evaluator + 1)) return 0;
  if (*evaluator == 0) return Flags::kCallersAgree;

  // The evaluator's instruction pointer is in its own frame or in a register that a callee saved.
  // Neither changes until the call returns.
  const unwind::Frame& frame = frames[*evaluator];
  bool is_in_call = std::all_of(frame.saved_at.begin(), frame.saved_at.end(), is_same);
  const uint64_t end = frames[*evaluator + 1].stack_pointer;
  for (uint64_t at = frame.stack_pointer; is_in_call && at < end; at += kWord)
    is_in_call = is_same(at);
  return Flags::kCallersAgree | (is_in_call ? Flags::kLeafAgrees : 0);
}

}  // namespace gputap::sampler
