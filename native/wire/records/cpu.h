// CPU samples. The sampler writes these outside the target, in files of their own. Each file
// defines what it refers to, so a flight recorder can delete old ones.
#pragma once

#include "wire/record.h"

namespace gputap::wire {

// Files, functions and nodes are each numbered from one, in the order of their records.

// Tail: the path.
struct CpuFile {
  static constexpr uint16_t kKind = 208;
  Header header;
  uint64_t file_size;
  int64_t modified_ns;
  int32_t descriptor;  // in the collector
  uint32_t unused;
};

// A Python function. Tail: its name, a NUL, and its file.
struct CpuFunction {
  static constexpr uint16_t kKind = 209;
  Header header;
};

// A frame on top of its parent, which is zero for none.
struct CpuNode {
  static constexpr uint16_t kKind = 210;
  static constexpr uint32_t kIsPython = 1;
  // A Python frame with which a call of the evaluator began, or the native frame of that call.
  static constexpr uint32_t kIsEntry = 2;
  Header header;
  uint64_t place;  // a line, or an address
  uint32_t parent;
  uint32_t code;  // a function, or a file
  uint32_t flags;
  uint32_t unused;
};

// The header's `thread` is the system id, as the process itself sees it.
struct CpuSample {
  static constexpr uint16_t kKind = 211;
  static constexpr uint32_t kIsRunning = 1;
  static constexpr uint32_t kIsQueued = 2;  // it waited for a CPU
  static constexpr uint32_t kInKernel = 4;
  static constexpr uint32_t kIsCut = 8;    // the native stack lacks outer frames
  static constexpr uint32_t kHasGil = 16;  // the process has one
  static constexpr uint32_t kHoldsGil = 32;
  static constexpr uint32_t kWantsGil = 64;
  static constexpr uint32_t kPythonMissed = 128;
  // When Python's stack was read, the native frames around its frames were still there.
  static constexpr uint32_t kCallersAgree = 256;
  // And its innermost frame was still in the same native call.
  static constexpr uint32_t kLeafAgrees = 512;
  static constexpr uint32_t kCollectsGarbage = 1024;
  Header header;
  uint64_t time;
  uint64_t weight_ns;
  uint32_t native;
  uint32_t python;
  uint32_t flags;
  uint32_t unused;
};

// Sent when a thread starts, and again when it ends. A time that is not known is zero.
struct CpuThread {
  static constexpr uint16_t kKind = 212;
  Header header;
  uint64_t start;
  uint64_t end;
  char name[16];
};

// Tail: the loss's name, a NUL, and its detail.
struct CpuLoss {
  static constexpr uint16_t kKind = 213;
  Header header;
  uint64_t count;
};

// Tail: the text.
struct CpuNote {
  static constexpr uint16_t kKind = 214;
  Header header;
};

}  // namespace gputap::wire
