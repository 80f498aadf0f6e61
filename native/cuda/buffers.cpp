#include "cuda/buffers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <utility>

namespace gputap::cuda::buffers {
namespace {

constexpr size_t kSmallest = 4 << 10, kLargest = 1 << 20;

// One word, so that a buffer is counted in the very generation that it is labelled with.
struct Outstanding {
  uint32_t generation;  // odd during a forced flush
  uint32_t count;
};

// Stands before each buffer.
struct alignas(std::max_align_t) Label {
  uint32_t generation;
};

alignas(8) std::atomic<Outstanding> outstanding;
std::atomic<size_t> recent_bytes;
std::atomic<uint32_t> flushes;

// Returns them as they were.
template <class Change>
Outstanding update_outstanding(Change change) {
  Outstanding before = outstanding;
  while (!outstanding.compare_exchange_weak(before, change(before))) {
  }
  return before;
}

void begin_generation() {
  update_outstanding([](Outstanding now) { return Outstanding{now.generation + 1, 0}; });
}

void drop_pages(uint8_t* from, uint8_t* to) {
  const uintptr_t page = getpagesize();
  const uintptr_t start = (uintptr_t(from) + page - 1) & -page, end = uintptr_t(to) & -page;
  if (start < end) madvise(reinterpret_cast<void*>(start), end - start, MADV_DONTNEED);
}

// A flush withholds a buffer until all its work has ended. So buffers are sized to fill several
// times a second, and a kill loses little. Within a burst they double, since each new one costs
// the program some 30 microseconds.
size_t next_size() {
  thread_local uint32_t last_flush;
  thread_local size_t last_size;
  const uint32_t flush = flushes;
  const size_t for_burst = std::exchange(last_flush, flush) == flush ? 2 * last_size : 0;
  const size_t for_rate = recent_bytes / 2 & ~(kSmallest - 1);
  return last_size = std::clamp(std::max(for_burst, for_rate), kSmallest, kLargest);
}

}  // namespace

void buffer_requested(uint8_t** buffer, size_t* size, size_t* most_records) {
  const size_t wanted = next_size();
  *buffer = nullptr, *size = *most_records = 0;
  void* memory = std::malloc(sizeof(Label) + wanted);
  if (!memory) return;
  const Outstanding before = update_outstanding(
      [](Outstanding now) { return Outstanding{now.generation, now.count + 1}; });
  *buffer = reinterpret_cast<uint8_t*>(new (memory) Label{before.generation} + 1);
  *size = wanted;
}

void buffer_completed(uint8_t* buffer, size_t size, size_t used, bool is_whole) {
  if (!buffer) return;
  recent_bytes += used;
  Label* label = reinterpret_cast<Label*>(buffer) - 1;
  const uint32_t generation = label->generation;
  const Outstanding before = update_outstanding([&](Outstanding now) {
    return Outstanding{now.generation, now.count - (now.generation == generation)};
  });
  if (is_whole && before.generation == generation && generation % 2 == 0) return std::free(label);
  drop_pages(buffer + used, buffer + size);
}

void count_flush() { ++flushes, recent_bytes = recent_bytes / 2; }

bool has_outstanding() { return outstanding.load().count > 0; }

bool was_forced_back(const uint8_t* buffer) {
  const uint32_t generation = (reinterpret_cast<const Label*>(buffer) - 1)->generation;
  return generation % 2 || generation != outstanding.load().generation;
}

ForcedFlushScope::ForcedFlushScope() { begin_generation(); }
ForcedFlushScope::~ForcedFlushScope() { begin_generation(); }

}  // namespace gputap::cuda::buffers
