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

// One word, so that a buffer is counted in the very era that it is labelled with.
struct Loans {
  uint32_t era;  // odd during a recall
  uint32_t out;
};

// Stands before each buffer.
struct alignas(std::max_align_t) Label {
  uint32_t era;
};

alignas(8) std::atomic<Loans> loans;
std::atomic<size_t> recent_bytes;
std::atomic<uint32_t> flushes;

// Returns them as they were.
template <class Change>
Loans change_loans(Change change) {
  Loans before = loans;
  while (!loans.compare_exchange_weak(before, change(before))) {
  }
  return before;
}

void begin_era() {
  change_loans([](Loans now) { return Loans{now.era + 1, 0}; });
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

void lend(uint8_t** buffer, size_t* size, size_t* most_records) {
  const size_t wanted = next_size();
  *buffer = nullptr, *size = *most_records = 0;
  void* memory = std::malloc(sizeof(Label) + wanted);
  if (!memory) return;
  const Loans before = change_loans([](Loans now) { return Loans{now.era, now.out + 1}; });
  *buffer = reinterpret_cast<uint8_t*>(new (memory) Label{before.era} + 1);
  *size = wanted;
}

void take_back(uint8_t* buffer, size_t size, size_t used, bool is_whole) {
  if (!buffer) return;
  recent_bytes += used;
  Label* label = reinterpret_cast<Label*>(buffer) - 1;
  const uint32_t era = label->era;
  const Loans before =
      change_loans([&](Loans now) { return Loans{now.era, now.out - (now.era == era)}; });
  if (is_whole && before.era == era && era % 2 == 0) return std::free(label);
  drop_pages(buffer + used, buffer + size);
}

void count_flush() { ++flushes, recent_bytes = recent_bytes / 2; }

bool are_any_out() { return loans.load().out > 0; }

Recall::Recall() { begin_era(); }
Recall::~Recall() { begin_era(); }

}  // namespace gputap::cuda::buffers
