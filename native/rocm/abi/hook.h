// What HIP 6 and 7 and the older ROCTx hand to a tracer. tests/rocm/test_layouts.py checks these
// against AMD's headers.
#pragma once

#include <cstdint>

namespace gputap::rocm::abi {

// Returns zero if it wants the call or the work.
using Tracer = int (*)(uint32_t domain, uint32_t operation, void* data);

constexpr uint32_t kWorkDomain = 2, kCallDomain = 3, kMarkerDomain = 6;
constexpr uint32_t kKernelWork = 0, kCopyWork = 1;

// On HIP's stack, and uninitialised. HIP fills in `arguments` only if `on_enter` is set.
struct HookedCall {
  uint64_t correlation;  // HIP puts it on the call's work
  uint32_t phase;
  alignas(8) char arguments[1496];
  uint64_t unused[2];
  uint64_t ours;
  void (*on_enter)(uint32_t operation, HookedCall* call);
  void (*on_exit)(uint32_t operation, HookedCall* call);
};

struct HookedWork {
  uint32_t domain;
  uint32_t command;  // OpenCL's number for it
  uint32_t operation;
  uint64_t correlation;
  uint64_t start, end;
  int32_t node;  // HSA's number for the GPU
  uint64_t queue;
  union {
    uint64_t bytes;
    const char* kernel;
  };
};

enum Command : uint32_t {
  kRead = 0x11f3,
  kWrite = 0x11f4,
  kReadImage = 0x11f6,
  kWriteImage = 0x11f7,
  kReadRectangle = 0x1201,
  kWriteRectangle = 0x1202,
  kFill = 0x1207,
  kFillImage = 0x1208,
  // HIP's own, from 7.15.
  kWaitValue = 0x4501,
  kWriteValue = 0x4502,
  kValueBatch = 0x4503,
  kCopyBatch = 0x4504,
  kWriteBatch = 0x4505,
  kReadBatch = 0x4506,
};

enum MarkerOperation : uint32_t { kMark, kPush, kPop, kStart, kStop };

struct HookedMarker {
  const char* message;
  uint64_t range;
};

}  // namespace gputap::rocm::abi
