// Turns CUPTI's activity records into ours. They have only grown at their ends, so each is read as
// the oldest layout that has what we need.
#include <atomic>

#include "cuda/activity.h"
#include "cuda/controller.h"
#include "cuda/correlation.h"
#include "wire/records/gpu.h"

namespace gputap::cuda::activity {
namespace {

using life_cycle::Event;

constexpr uint32_t kContextSlots = 256;

// The context in the high half, and its device in the low. Sync records name only the context.
std::atomic<uint64_t> devices[kContextSlots];

void remember_device(uint32_t context, uint32_t device) {
  devices[context % kContextSlots].store(uint64_t{context} << 32 | device,
                                         std::memory_order_relaxed);
}

uint32_t device_of(uint32_t context) {
  const uint64_t known = devices[context % kContextSlots].load(std::memory_order_relaxed);
  return context && known >> 32 == context ? uint32_t(known) : wire::kNoDevice;
}

template <class Theirs>
void send_unfinished(const Theirs& record, wire::TextId kernel) {
  auto work = wire::make<wire::Unfinished>();
  work.time = host->now();
  work.vendor_id = correlation::unique(record.correlationId);
  work.device = record.deviceId;
  work.stream = record.streamId;
  work.kernel = kernel;
  host->emit(&work.header);
}

template <class Ours, class Theirs>
void send_work(Ours& work, const Theirs& record, const Filter& filter, wire::TextId kernel = 0) {
  // Its launch may have begun before we came.
  if (record.graphId && filter.trusts_graph_times) controller::observe(Event::kGraphTraced);
  const bool has_times = record.start && record.end >= record.start;
  if (!has_times && filter.is_forced) controller::observe(Event::kWorkUnfinished);
  const bool is_kernel = Ours::kKind == wire::Kernel::kKind;
  const bool is_wanted = is_kernel ? filter.wants_kernels : filter.wants_copies;
  if (!is_wanted || correlation::is_unrecorded(record.correlationId, record.start)) return;
  if (!has_times && filter.is_forced) return send_unfinished(record, kernel);
  if (!has_times)
    return host->lose("untimed_gpu_work", 1,
                      "CUPTI gave it no timestamps, as releases from 12.6 Update 2 to 13.0 can");
  // Left in CUPTI's buffers by an earlier recording, whose ids mean nothing here.
  if (record.end < filter.not_before) return;
  if (record.graphId && !filter.trusts_graph_times)
    return host->lose("untimed_gpu_work", 1, "tracing had to stop while its graph ran");
  remember_device(record.contextId, record.deviceId);
  work.vendor_id = correlation::unique(record.correlationId);
  work.start = record.start;
  work.end = record.end;
  work.stream = record.streamId;
  work.graph = record.graphId;
  work.graph_node = record.graphNodeId;
  host->emit(&work.header);
}

void send(const CUpti_ActivityKernel9& record, const Filter& filter) {
  auto kernel = wire::make<wire::Kernel>();
  kernel.device = record.deviceId;
  kernel.queue = record.channelID;
  kernel.grid[0] = record.gridX, kernel.grid[1] = record.gridY, kernel.grid[2] = record.gridZ;
  kernel.block[0] = record.blockX, kernel.block[1] = record.blockY, kernel.block[2] = record.blockZ;
  kernel.shared_bytes = record.staticSharedMemory + record.dynamicSharedMemory;
  kernel.scratch_bytes = record.localMemoryPerThread;
  kernel.registers = record.registersPerThread;
  kernel.name = intern(record.name);
  send_work(kernel, record, filter, kernel.name);
}

void send(const CUpti_ActivityMemcpy5& record, const Filter& filter) {
  const uint8_t way = record.copyKind;
  const bool is_on_host = way == CUPTI_ACTIVITY_MEMCPY_KIND_HTOH;
  const bool is_in =
      way == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD || way == CUPTI_ACTIVITY_MEMCPY_KIND_HTOA;
  const bool is_out =
      way == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH || way == CUPTI_ACTIVITY_MEMCPY_KIND_ATOH;
  auto copy = wire::make<wire::Copy>();
  copy.bytes = record.bytes;
  copy.direction = is_on_host ? copy.kHostToHost
                   : is_in    ? copy.kHostToDevice
                   : is_out   ? copy.kDeviceToHost
                              : copy.kDeviceToDevice;
  copy.source_device = is_on_host || is_in ? wire::kNoDevice : record.deviceId;
  copy.target_device = is_on_host || is_out ? wire::kNoDevice : record.deviceId;
  send_work(copy, record, filter);
}

void send(const CUpti_ActivityMemcpyPtoP4& record, const Filter& filter) {
  auto copy = wire::make<wire::Copy>();
  copy.bytes = record.bytes;
  copy.direction = copy.kDeviceToDevice;
  copy.source_device = record.srcDeviceId;
  copy.target_device = record.dstDeviceId;
  send_work(copy, record, filter);
}

void send(const CUpti_ActivityMemset4& record, const Filter& filter) {
  auto copy = wire::make<wire::Copy>();
  copy.bytes = record.bytes;
  copy.direction = copy.kSet;
  copy.source_device = copy.target_device = record.deviceId;
  send_work(copy, record, filter);
}

void send(const CUpti_ActivityMemory3& record, const Filter& filter) {
  if (record.timestamp < filter.not_before) return;
  const bool is_on_host = record.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED ||
                          record.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  auto allocation = wire::make<wire::Allocation>();
  allocation.vendor_id = correlation::unique(record.correlationId);
  allocation.start = allocation.end = record.timestamp;
  allocation.address = record.address;
  allocation.bytes = record.bytes;
  allocation.device = is_on_host ? wire::kNoDevice : record.deviceId;
  allocation.stream = record.isAsync ? record.streamId : wire::kNoStream;
  if (record.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE)
    allocation.flags = allocation.kIsFree;
  host->emit(&allocation.header);
}

template <class Theirs>
void send_sync(const Theirs& record, uint32_t type, uint32_t event) {
  auto sync = wire::make<wire::Sync>();
  sync.vendor_id = correlation::unique(record.correlationId);
  sync.type = type;
  sync.device = device_of(record.contextId);
  sync.stream = record.streamId;
  const bool has_event = event != CUPTI_SYNCHRONIZATION_INVALID_VALUE;
  sync.gpu_event = has_event ? event : 0;
  if (has_event && cupti.version >= kCupti12_8 && record.cudaEventSyncId != ~uint64_t{0})
    sync.sync_id = correlation::unique(record.cudaEventSyncId);
  host->emit(&sync.header);
}

void send(const CUpti_ActivitySynchronization2& record, const Filter&) {
  constexpr uint32_t kTypes[] = {0, wire::Sync::kEventSync, wire::Sync::kStreamWait,
                                 wire::Sync::kStreamSync, wire::Sync::kDeviceSync};
  if (record.type > 0 && record.type <= 4)
    send_sync(record, kTypes[record.type], record.cudaEventId);
}

void send(const CUpti_ActivityCudaEvent2& record, const Filter&) {
  send_sync(record, wire::Sync::kEventRecord, record.eventId);
}

void send(const CUpti_ActivityDevice4& record, const Filter&) {
  if (!record.isCudaVisible) return;
  using std::to_string;
  const std::string details = "{\"uuid\": \"" + format_uuid(record.uuid) +
                              "\", \"memory_bytes\": " + to_string(record.globalMemorySize) +
                              ", \"multiprocessors\": " + to_string(record.numMultiprocessors) +
                              ", \"cupti_version\": " + to_string(cupti.version) + "}";
  const std::string architecture =
      "sm_" + to_string(record.computeCapabilityMajor) + to_string(record.computeCapabilityMinor);
  auto device = wire::make<wire::Device>();
  device.device = record.id;
  device.product = intern(record.name);
  device.architecture = intern(architecture.c_str());
  device.vendor = intern("NVIDIA");
  device.details = intern(details.c_str());
  host->emit(&device.header);
}

void send(const CUpti_ActivityContext& record, const Filter&) {
  remember_device(record.contextId, record.deviceId);
  auto stream = wire::make<wire::Stream>();
  stream.stream = record.nullStreamId;
  stream.context = record.contextId;
  stream.type = stream.kLegacy;
  host->emit(&stream.header);
}

void send(const CUpti_ActivityStream& record, const Filter&) {
  constexpr uint32_t kTypes[] = {0, wire::Stream::kBlocking, wire::Stream::kNonBlocking,
                                 wire::Stream::kLegacy};
  auto stream = wire::make<wire::Stream>();
  stream.stream = record.streamId;
  stream.context = record.contextId;
  stream.priority = record.priority;
  stream.vendor_id = correlation::unique(record.correlationId);
  stream.type = uint32_t(record.flag) < 4 ? kTypes[record.flag] : 0;
  host->emit(&stream.header);
}

template <class Layout>
void send_as(const CUpti_Activity& record, const Filter& filter) {
  send(reinterpret_cast<const Layout&>(record), filter);
}

}  // namespace

void translate(const CUpti_Activity& record, const Filter& filter) {
  switch (record.kind) {
#define GPUTAP_CASE(kind, Layout)  \
  case CUPTI_ACTIVITY_KIND_##kind: \
    return send_as<CUpti_Activity##Layout>(record, filter);
    GPUTAP_CASE(CONCURRENT_KERNEL, Kernel9)
    GPUTAP_CASE(KERNEL, Kernel9)
    GPUTAP_CASE(MEMCPY, Memcpy5)
    GPUTAP_CASE(MEMCPY2, MemcpyPtoP4)
    GPUTAP_CASE(MEMSET, Memset4)
    GPUTAP_CASE(MEMORY2, Memory3)
    GPUTAP_CASE(SYNCHRONIZATION, Synchronization2)
    GPUTAP_CASE(CUDA_EVENT, CudaEvent2)
    GPUTAP_CASE(DEVICE, Device4)
    GPUTAP_CASE(CONTEXT, Context)
    GPUTAP_CASE(STREAM, Stream)
    default:
      return;
  }
}

}  // namespace gputap::cuda::activity
