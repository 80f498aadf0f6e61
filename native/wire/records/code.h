// Records of GPU code and samples of its program counters, the same for every vendor.
#pragma once

#include "wire/record.h"

namespace gputap::wire {

// Objects found already loaded and objects loaded later both come this way.
struct CodeObjectLoad {
  static constexpr uint16_t kKind = 24;
  Header header;
  uint64_t code_object;  // what samples call it: a cubin's CRC, or AMD's id; it may be used again
  uint64_t time;         // zero if it was loaded before the recording
  uint64_t load_base;
  uint64_t load_size;
  int64_t load_delta;
  uint32_t device;
  TextId bytes;  // zero if they were not seen
  TextId uri;
  uint32_t unused;
};

struct CodeObjectUnload {
  static constexpr uint16_t kKind = 25;
  Header header;
  uint64_t code_object;
  uint64_t time;
};

// With a `function` (NVIDIA), `offset` counts from that function's start. Else it counts from the
// object's load_base; with no `code_object` either, it is an address.
struct PcSample {
  static constexpr uint16_t kKind = 152;
  static constexpr uint32_t kTimeIsWhenRead = 1;  // the vendor gave no time
  Header header;
  uint64_t code_object;
  uint64_t offset;
  uint64_t time;
  uint64_t vendor_id;  // of the launch, or zero
  uint64_t dispatch_id;
  uint64_t exec_mask;
  uint32_t device;
  TextId function;  // mangled
  TextId stall;     // the vendor's name of the reason, or zero
  uint32_t samples;
  uint32_t flags;
  uint32_t unused;
};

}  // namespace gputap::wire
