// Turns the hook's reports of finished work into our records.
#include <algorithm>

#include "rocm/devices.h"
#include "rocm/hook/hooks.h"
#include "rocm/issued.h"
#include "wire/records/gpu.h"

namespace gputap::rocm::hook {
namespace {

constexpr uint32_t kQueuesPerDevice = 1000;

template <class Record>
void send(Record& record, const abi::HookedWork& work, const issued::Work& asked) {
  record.vendor_id = asked.vendor_id;
  record.stream = asked.stream;
  record.start = work.start;
  record.end = work.end;
  host->emit(&record.header);
}

void send_kernel(const abi::HookedWork& work, const issued::Work& asked) {
  auto kernel = wire::make<wire::Kernel>();
  kernel.device = devices::of_node(work.node);
  kernel.queue = kernel.device * kQueuesPerDevice + work.queue;
  kernel.name = work.kernel ? intern(work.kernel) : asked.kernel;
  std::copy_n(asked.grid, 3, kernel.grid);
  std::copy_n(asked.block, 3, kernel.block);
  kernel.shared_bytes = asked.shared_bytes;
  kernel.flags = asked.grid_counts_items ? kernel.kGridCountsWorkItems : 0;
  send(kernel, work, asked);
}

// HIP treats pinned host memory as a device's, so there the call knows better.
uint32_t direction_of(const abi::HookedWork& work, const issued::Work& asked) {
  switch (work.command) {
    case abi::kRead:
    case abi::kReadImage:
    case abi::kReadRectangle:
      return wire::Copy::kDeviceToHost;
    case abi::kWrite:
    case abi::kWriteImage:
    case abi::kWriteRectangle:
      return wire::Copy::kHostToDevice;
    case abi::kFill:
    case abi::kFillImage:
      return wire::Copy::kSet;
    default:
      return asked.direction ? asked.direction : wire::Copy::kDeviceToDevice;
  }
}

void send_copy(const abi::HookedWork& work, const issued::Work& asked) {
  auto copy = wire::make<wire::Copy>();
  copy.bytes = work.bytes;
  const uint32_t way = copy.direction = direction_of(work, asked);
  const uint32_t device = devices::of_node(work.node);
  const bool is_on_host = way == copy.kHostToHost;
  copy.source_device = is_on_host || way == copy.kHostToDevice ? wire::kNoDevice : device;
  copy.target_device = is_on_host || way == copy.kDeviceToHost ? wire::kNoDevice : device;
  send(copy, work, asked);
}

}  // namespace

void send_work(uint32_t operation, const abi::HookedWork& work) {
  const issued::Work asked = issued::settle(work.correlation);
  if (asked.recording != host->recording_id()) return;
  if (!work.start || work.end < work.start)
    return host->lose("gpu_work_without_times", 1, "HIP reported it with no valid times");
  (operation == abi::kKernelWork ? send_kernel : send_copy)(work, asked);
}

}  // namespace gputap::rocm::hook
