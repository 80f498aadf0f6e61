// Turns the hook's reports of finished work into our records.
#include <algorithm>

#include "rocm/correlation.h"
#include "rocm/devices.h"
#include "rocm/hook/hooks.h"
#include "rocm/hsa.h"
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

// HIP runs its operations on a stream's values as these kernels, and reports them with no name.
const char* kernel_name(const abi::HookedWork& work) {
  switch (work.command) {
    case abi::kWaitValue:
      return "__amd_rocclr_streamOpsWait";
    case abi::kWriteValue:
      return "__amd_rocclr_streamOpsWrite";
    case abi::kValueBatch:
      return "__amd_rocclr_batchMemOp";
    default:
      return work.kernel;
  }
}

void send_kernel(const abi::HookedWork& work, const correlation::Work& submitted) {
  auto kernel = wire::make<wire::Kernel>();
  kernel.device = devices::of_node(work.node);
  kernel.queue = kernel.device * kQueuesPerDevice + work.queue;
  const char* name = kernel_name(work);
  kernel.name = name ? intern(name) : submitted.kernel;
  std::copy_n(submitted.grid, 3, kernel.grid);
  std::copy_n(submitted.block, 3, kernel.block);
  kernel.shared_bytes = submitted.shared_bytes;
  kernel.flags = submitted.grid_counts_items ? kernel.kGridCountsWorkItems : 0;
  send(kernel, work, submitted);
}

// HIP treats pinned host memory as a device's, so there the call's own direction is used.
uint32_t direction_of(const abi::HookedWork& work, const correlation::Work& submitted) {
  if (submitted.direction == wire::Copy::kHostToHost) return submitted.direction;
  switch (work.command) {
    case abi::kCopyBatch:
      return 0;  // Each of its copies has its own.
    case abi::kReadBatch:
    case abi::kRead:
    case abi::kReadImage:
    case abi::kReadRectangle:
      return wire::Copy::kDeviceToHost;
    case abi::kWriteBatch:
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
  // HIP gives no size for a large copy with pinned memory.
  copy.bytes = work.bytes ? work.bytes : submitted.bytes;
  copy.source_address = submitted.source_address;
  copy.target_address = submitted.target_address;
  copy.direction = direction_of(work, submitted);
  const auto device = [&](std::optional<uint32_t> node) {
    return devices::of_node(node && node != hsa::kHostNode ? *node : work.node);
  };
  const bool is_on_host = copy.direction == copy.kHostToHost;
  copy.source_device = is_on_host || copy.direction == copy.kHostToDevice
                           ? wire::kNoDevice
                           : device(submitted.source_node);
  copy.target_device = is_on_host || copy.direction == copy.kDeviceToHost
                           ? wire::kNoDevice
                           : device(submitted.target_node);
  send(copy, work, submitted);
}

}  // namespace

void send_work(uint32_t operation, const abi::HookedWork& work) {
  const correlation::Work submitted = correlation::complete(work.correlation);
  if (submitted.recording != host->recording_id()) return;
  if (!work.start || work.end < work.start)
    host->lose("gpu_work_without_times", 1, "HIP reported it with no valid times");
  else if (operation == abi::kKernelWork)
    send_kernel(work, submitted);
  else
    send_copy(work, submitted);
  correlation::set_reported(work.correlation);
}

}  // namespace gputap::rocm::hook
