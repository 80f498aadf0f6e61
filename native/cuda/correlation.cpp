#include "cuda/correlation.h"

#include "cuda/library.h"

namespace gputap::cuda::correlation {
namespace {

// Records come within a second or so of their work, so only the latest pauses matter.
constexpr uint32_t kRanges = 256;

// Ids rise, and wrap around. `first` is zero in an empty range.
struct alignas(8) Range {
  uint32_t first, last;
};

std::atomic<Range> current, closed[kRanges];
std::atomic<uint32_t> closed_count;
std::atomic<uint64_t> current_since;
uint32_t recording;

bool is_before(uint32_t id, uint32_t other) { return int32_t(id - other) < 0; }

}  // namespace

void add_unrecorded(uint32_t id) {
  Range range = current, wider;
  if (!range.first) current_since = host->now();
  do {
    wider = range.first ? range : Range{id, id};
    if (is_before(id, wider.first)) wider.first = id;
    if (is_before(wider.last, id)) wider.last = id;
  } while (!current.compare_exchange_weak(range, wider));
}

bool is_unrecorded(uint32_t id, uint64_t start) {
  const auto holds = [id](Range range) { return id - range.first <= range.last - range.first; };
  const Range open = current;
  // The kernels of a conditional node's body have no id.
  if (!id) return open.first && start >= current_since;
  if (open.first && holds(open)) return true;
  const uint32_t count = closed_count;
  for (uint32_t back = 1; back <= count && back <= kRanges; ++back) {
    const Range range = closed[(count - back) % kRanges];
    if (!is_before(id, range.first)) return holds(range);
  }
  return false;
}

void resume() {
  if (const Range range = current; range.first) {
    closed[closed_count % kRanges] = range;
    ++closed_count;
    current = Range{};
  }
  if (recording != host->recording_id()) epoch = 0;
  recording = host->recording_id();
}

void after_finalize() {
  current = Range{};
  closed_count = 0;
  epoch += uint64_t{1} << 32;
}

}  // namespace gputap::cuda::correlation
