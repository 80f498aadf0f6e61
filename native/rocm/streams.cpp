#include "rocm/streams.h"

#include <unordered_map>

#include "rocm/state.h"
#include "wire/records/gpu.h"

namespace gputap::rocm::streams {
namespace {

constexpr uint32_t kNonBlockingFlag = 1;

struct Table {
  std::unordered_map<uint64_t, uint32_t> numbers;
  uint32_t last = 0;
};

// Its address identifies the per-thread default stream.
thread_local char this_thread;

void send(uint32_t number, uint64_t handle, uint32_t type, int32_t priority) {
  auto stream = wire::make<wire::Stream>();
  stream.stream = number;
  stream.handle = handle;
  stream.type = type;
  stream.priority = priority;
  host->emit(&stream.header);
}

}  // namespace

uint32_t number(uint64_t handle) {
  if (handle <= kLegacyHandle) {
    static Once once;
    if (once.is_first()) send(0, 0, wire::Stream::kLegacy, 0);
    return 0;
  }
  const bool is_own = handle == kPerThreadHandle;
  return with_table<Table>([&](Table& table) {
    uint32_t& number = table.numbers[is_own ? uintptr_t(&this_thread) : handle];
    if (!number) {
      number = ++table.last;
      if (is_own) send(number, handle, wire::Stream::kBlocking, 0);
    }
    return number;
  });
}

void created(uint64_t handle, uint32_t flags, int32_t priority) {
  if (handle <= kPerThreadHandle) return;
  const uint32_t made =
      with_table<Table>([&](Table& table) { return table.numbers[handle] = ++table.last; });
  send(made, handle,
       flags & kNonBlockingFlag ? wire::Stream::kNonBlocking : wire::Stream::kBlocking, priority);
}

void destroyed(uint64_t handle) {
  with_table<Table>([&](Table& table) { table.numbers.erase(handle); });
}

}  // namespace gputap::rocm::streams
