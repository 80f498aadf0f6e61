// Turns the hook's reports of finished work into our records.
#include <algorithm>

#include "rocm/correlation.h"
#include "rocm/devices.h"
#include "rocm/hook/hooks.h"
#include "wire/records/gpu.h"

namespace gputap::rocm::hook {
namespace {

constexpr uint32_t kQueuesPerDevice = 1000;

template <class Record>
void send(Record& record, const abi::HookedWork& work, const correlation::Work& submitted) {
  record.vendor_id = submitted.vendor_id;
  record.stream = submitted.stream;
  record.start = work.start;
  record.end = work.end;
  host->emit(&record.header);
}

void send_kernel(const abi::HookedWork& work, const correlation::Work& submitted) {
  auto kernel = wire::make<wire::Kernel>();
  kernel.device = devices::of_node(work.node);
  kernel.queue = kernel.device * kQueuesPerDevice + work.queue;
  kernel.name = work.kernel ? intern(work.kernel) : submitted.kernel;
  std::copy_n(submitted.grid, 3, kernel.grid);
  std::copy_n(submitted.block, 3, kernel.block);
  kernel.shared_bytes = submitted.shared_bytes;
  kernel.flags = submitted.grid_counts_items ? kernel.kGridCountsWorkItems : 0;
  send(kernel, work, submitted);
}

// HIP treats pinned host memory as a device's, so there the call's own direction is used.
uint32_t direction_of(const abi::HookedWork& work, const correlation::Work& submitted) {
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
      return submitted.direction ? submitted.direction : wire::Copy::kDeviceToDevice;
  }
}

void send_copy(const abi::HookedWork& work, const correlation::Work& submitted) {
  auto copy = wire::make<wire::Copy>();
  copy.bytes = work.bytes;
  copy.direction = direction_of(work, submitted);
  const uint32_t device = devices::of_node(work.node);
  const bool is_on_host = copy.direction == copy.kHostToHost;
  copy.source_device =
      is_on_host || copy.direction == copy.kHostToDevice ? wire::kNoDevice : device;
  copy.target_device =
      is_on_host || copy.direction == copy.kDeviceToHost ? wire::kNoDevice : device;
  send(copy, work, submitted);
}

}  // namespace

void send_work(uint32_t operation, const abi::HookedWork& work) {
  const correlation::Work submitted = correlation::complete(work.correlation);
  if (submitted.recording != host->recording_id()) return;
  if (!work.start || work.end < work.start)
    return host->lose("gpu_work_without_times", 1, "HIP reported it with no valid times");
  if (operation == abi::kKernelWork)
    send_kernel(work, submitted);
  else
    send_copy(work, submitted);
}

}  // namespace gputap::rocm::hook
