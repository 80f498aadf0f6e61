// Remembers what each launch or copy asked for, until its work is reported. ROCm's records of work
// carry a number of ours, but no stream, and through the hook no sizes.
#pragma once

#include "rocm/state.h"

namespace gputap::rocm::issued {

struct Work {
  uint64_t vendor_id;
  uint32_t recording;
  uint32_t stream;
  uint32_t grid[3], block[3], shared_bytes;
  wire::TextId kernel;
  uint32_t direction;  // of a copy, or zero if the call does not say
  bool grid_counts_items;
};

uint64_t new_ticket();
void put(uint64_t ticket, const Work& work, bool is_awaited);
// The work has come, or never will. A ticket that is zero or overwritten gives only `recording`.
Work settle(uint64_t ticket);

// A graph's kernels share one ticket, so the SDK's kernels and copies are also counted one by one.
// `begin_piece` gives the number for the SDK's record, and `end_piece` settles by it.
uint64_t begin_piece(uint64_t ticket);
Work end_piece(uint64_t number);
// How many have not ended. They are awaited no longer.
uint64_t abandon_pieces();

bool is_any_awaited();
void forget_awaited();

}  // namespace gputap::rocm::issued
