// Keeps the arguments of each launch or copy by correlation id, until its work is reported. ROCm's
// activity records carry that id, but no stream, and through the hook no sizes.
#pragma once

#include <optional>

#include "rocm/state.h"

namespace gputap::rocm::correlation {

struct Work {
  uint64_t vendor_id;
  uint32_t recording;
  uint32_t stream;
  uint32_t grid[3], block[3], shared_bytes;
  wire::TextId kernel;
  bool grid_counts_items;
  // Of a copy or a memset. What the call does not say is zero, or empty.
  bool expects_copy;
  uint32_t direction;
  uint64_t bytes, source_address, target_address;
  std::optional<uint32_t> source_node, target_node;
};

uint64_t new_id();
void put(uint64_t correlation_id, const Work& work, bool is_outstanding);
// The work was reported, or never will be. An id that is zero or was overwritten gives only
// `recording`.
Work complete(uint64_t correlation_id);

// The hook reports the work of one stream in order, so a stream's last id tells about all.
bool expects_report(uint64_t correlation_id);
void set_reported(uint64_t correlation_id);
bool is_reported(uint64_t correlation_id);

// A graph's kernels share one correlation id, so the SDK's kernels and copies are also counted one
// by one. `begin_dispatch` returns the SDK's external correlation id, and `end_dispatch` completes
// by it.
uint64_t begin_dispatch(uint64_t correlation_id);
Work end_dispatch(uint64_t number);
// Stops waiting for those that have not ended, and returns their number.
uint64_t abandon_dispatches();

bool is_any_outstanding();
void reset_outstanding();

}  // namespace gputap::rocm::correlation
