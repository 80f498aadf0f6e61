// Turns the SDK's records of kernels, copies and allocations into ours.
#include <algorithm>
#include <unordered_map>

#include "rocm/correlation.h"
#include "rocm/devices.h"
#include "rocm/hsa.h"
#include "rocm/sdk/code_objects.h"
#include "rocm/sdk/library.h"
#include "rocm/sdk/services.h"
#include "wire/records/gpu.h"

namespace gputap::rocm::sdk {
namespace {

template <class WireRecord, class SdkRecord>
void send_work(WireRecord& work, const SdkRecord& record, const correlation::Work& submitted) {
  // It was launched in an earlier recording, whose ids mean nothing here.
  if (submitted.recording != host->recording_id()) return;
  if (!record.start || record.end < record.start)
    return host->lose("gpu_work_without_times", 1, "the SDK reported it with no valid times");
  work.vendor_id = submitted.vendor_id ? submitted.vendor_id : record.correlation;
  work.stream = submitted.stream;
  work.start = record.start;
  work.end = record.end;
  host->emit(&work.header);
}

void send(const abi::Dispatch& record) {
  const correlation::Work submitted = correlation::end_dispatch(record.external);
  const code_objects::Symbol symbol = code_objects::symbol(record.symbol);
  auto kernel = wire::make<wire::Kernel>();
  kernel.dispatch_id = record.id;
  kernel.code_object = symbol.code_object;
  kernel.device = devices::of_agent(record.agent);
  kernel.queue = record.queue;
  std::copy_n(record.grid, 3, kernel.grid);
  std::copy_n(record.block, 3, kernel.block);
  kernel.flags = kernel.kGridCountsWorkItems;
  kernel.shared_bytes = record.shared_bytes;
  kernel.scratch_bytes = record.scratch_bytes;
  kernel.registers = symbol.registers;
  // After a late start, the SDK does not know the kernels that were loaded before.
  kernel.name = symbol.name ? symbol.name : submitted.kernel;
  send_work(kernel, record, submitted);
}

void send(const abi::Copy& record) {
  auto copy = wire::make<wire::Copy>();
  copy.bytes = record.bytes;
  copy.direction = record.direction;
  copy.source_address = record.source_address;
  copy.target_address = record.target_address;
  copy.source_device = devices::of_agent(record.source_agent);
  copy.target_device = devices::of_agent(record.target_agent);
  const correlation::Work submitted = correlation::end_dispatch(record.external);
  // If both agents are GPUs, the SDK takes memory that the target's does not own for the host's.
  const bool names_two_gpus =
      copy.source_device != wire::kNoDevice && copy.target_device != wire::kNoDevice;
  const auto is_gpu = [](std::optional<uint32_t> node) { return node && node != hsa::kHostNode; };
  if (names_two_gpus && is_gpu(submitted.source_node) && is_gpu(submitted.target_node)) {
    copy.direction = copy.kDeviceToDevice;
    copy.source_device = devices::of_node(*submitted.source_node);
    copy.target_device = devices::of_node(*submitted.target_node);
  } else if (copy.direction == copy.kHostToDevice) {
    copy.source_device = wire::kNoDevice;
  } else if (copy.direction == copy.kDeviceToHost) {
    copy.target_device = wire::kNoDevice;
  }
  send_work(copy, record, submitted);
}

struct DevicesByAddress : std::unordered_map<uint64_t, uint32_t> {};

// The SDK names no agent in a free.
void follow_device(wire::Allocation& allocation) {
  with_table<DevicesByAddress>([&](DevicesByAddress& live) {
    if (!(allocation.flags & allocation.kIsFree)) {
      live[allocation.address] = allocation.device;
    } else if (const auto made = live.extract(allocation.address)) {
      allocation.device = made.mapped();
    } else if (allocation.device == wire::kNoDevice) {
      allocation.flags |= allocation.kUnknownDevice;
    }
  });
}

void send(const abi::Allocation& record) {
  // The SDK also reports a call that failed, with the size that it asked for.
  if (!record.address) return;
  const abi::AllocationKind kind = record.operation;
  auto allocation = wire::make<wire::Allocation>();
  allocation.address = record.address;
  allocation.bytes = record.bytes;
  allocation.device = devices::of_agent(record.agent);
  if (kind == abi::kFree || kind == abi::kRelease) allocation.flags |= allocation.kIsFree;
  if (kind == abi::kReserve || kind == abi::kRelease) allocation.flags |= allocation.kIsVirtual;
  follow_device(allocation);
  send_work(allocation, record, correlation::complete(0));
}

template <class Record>
void send_as(const void* payload) {
  if (const auto* record = checked_record<Record>(payload)) send(*record);
}

}  // namespace

void on_work(const abi::RecordHeader& record, uint32_t) {
  if (record.category != abi::kTracing) return;
  if (record.kind == abi::kDispatches) send_as<abi::Dispatch>(record.payload);
  if (record.kind == abi::kCopies) send_as<abi::Copy>(record.payload);
  if (record.kind == abi::kAllocations) send_as<abi::Allocation>(record.payload);
}

}  // namespace gputap::rocm::sdk
