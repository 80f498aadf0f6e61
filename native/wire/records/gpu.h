// Records of GPUs and their work, the same for every vendor. Devices count from zero. Streams and
// queues are a back end's own numbers, unique in the process. `vendor_id` names a wire::Call.
#pragma once

#include "wire/record.h"

namespace gputap::wire {

constexpr uint32_t kNoDevice = 0xffffffff;
constexpr uint32_t kNoStream = 0xffffffff;

struct Device {
  static constexpr uint16_t kKind = 16;
  Header header;
  uint32_t device;
  TextId product;
  TextId architecture;  // sm_90, gfx942
  TextId vendor;
  TextId details;  // a JSON object; `uuid` is as NVML writes it
  uint32_t unused;
};

// May come several times: fields that are not zero replace earlier ones.
struct Stream {
  static constexpr uint16_t kKind = 17;
  static constexpr uint32_t kLegacy = 1;
  static constexpr uint32_t kBlocking = 2;
  static constexpr uint32_t kNonBlocking = 3;
  Header header;
  uint64_t handle;
  uint32_t stream;
  uint32_t device;
  uint32_t context;
  uint32_t type;
  int32_t priority;
  uint32_t unused;
  uint64_t vendor_id;  // of the call that created it, whose output is then its handle
};

// A graph node came from a captured call, or as a clone of `original`.
struct GraphNode {
  static constexpr uint16_t kKind = 18;
  Header header;
  uint64_t node;
  uint64_t original;
  uint64_t vendor_id;
};

// The runtime said at `time` that this work had not ended. No other record of it may come.
struct Unfinished {
  static constexpr uint16_t kKind = 19;
  Header header;
  uint64_t time;
  uint64_t vendor_id;
  uint32_t device;
  uint32_t stream;
  TextId kernel;  // mangled; zero for a copy
  uint32_t unused;
};

struct Kernel {
  static constexpr uint16_t kKind = 144;
  static constexpr uint32_t kGridCountsWorkItems = 1;  // else it counts blocks
  Header header;
  uint64_t vendor_id;
  uint64_t start;
  uint64_t end;
  uint64_t dispatch_id;  // zero lets ingest number it
  uint64_t code_object;  // zero if unknown
  uint64_t graph_node;
  uint32_t graph;  // zero outside a graph
  uint32_t device;
  uint32_t stream;
  uint32_t queue;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_bytes;
  uint32_t scratch_bytes;
  uint32_t registers;
  TextId name;  // mangled
  uint32_t flags;
  uint32_t unused;
};

struct Copy {
  static constexpr uint16_t kKind = 145;
  static constexpr uint32_t kHostToHost = 1;
  static constexpr uint32_t kHostToDevice = 2;
  static constexpr uint32_t kDeviceToHost = 3;
  static constexpr uint32_t kDeviceToDevice = 4;
  static constexpr uint32_t kSet = 5;
  Header header;
  uint64_t vendor_id;
  uint64_t start;
  uint64_t end;
  uint64_t bytes;
  uint64_t source_address;  // zero if unknown
  uint64_t target_address;
  uint64_t graph_node;
  uint32_t graph;
  uint32_t direction;
  uint32_t source_device;  // kNoDevice for the host
  uint32_t target_device;
  uint32_t stream;
  uint32_t unused;
};

struct Allocation {
  static constexpr uint16_t kKind = 146;
  static constexpr uint32_t kIsFree = 1;
  static constexpr uint32_t kIsVirtual = 2;
  static constexpr uint32_t kUnknownDevice = 4;
  Header header;
  uint64_t vendor_id;
  uint64_t start;
  uint64_t end;
  uint64_t address;
  uint64_t bytes;
  uint32_t device;  // kNoDevice for pinned host memory
  uint32_t stream;
  uint32_t flags;
  uint32_t unused;
};

// What the runtime says about an event record or a wait.
struct Sync {
  static constexpr uint16_t kKind = 147;
  static constexpr uint32_t kEventRecord = 1;
  static constexpr uint32_t kStreamWait = 2;
  static constexpr uint32_t kEventSync = 3;
  static constexpr uint32_t kStreamSync = 4;
  static constexpr uint32_t kDeviceSync = 5;
  Header header;
  uint64_t vendor_id;
  uint64_t gpu_event;  // zero if none
  uint64_t sync_id;    // equal on a record and the waits that bind to it; zero if unknown
  uint32_t type;
  uint32_t device;
  uint32_t stream;
  uint32_t unused;
};

}  // namespace gputap::wire
