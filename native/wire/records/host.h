// Records of what a thread does: calls into a GPU runtime, and markers.
#pragma once

#include "wire/record.h"

namespace gputap::wire {

// The most that a call or a marker may take, tail included.
constexpr uint32_t kMaxSpanSize = 496;

// Tail: the name's length (uint32) and bytes, then for each argument its type ('i', 'u', 'f' or
// 's'), its name's length and bytes, and its value's length and bytes. The types 'I' and 'F' are
// numbers already written as text.
struct Marker {
  static constexpr uint16_t kKind = 128;
  static constexpr uint32_t kIsInstant = 1;
  static constexpr uint32_t kIsOpen = 2;  // its thread ended first
  static constexpr uint32_t kBeganPaused = 4;
  static constexpr uint32_t kOpensGate = 8;  // it is the range of --capture-range
  Header header;
  uint64_t id;  // becomes rocpd's stack_id
  uint64_t start;
  uint64_t end;
  uint32_t flags;
  TextId long_tail;  // holds the tail if it does not fit
};

// Tail: one uint64 for each conversion in the signature's templates.
//
// A signature is a text of lines: the rocpd category, the call's name, the template of its result,
// then "name<TAB>type<TAB>template" for each argument. A template is literal text with conversions:
//   %d signed   %u unsigned   %p pointer   %f the bits of a double   %s a TextId
//   %e<TextId>; the name of an enum's value, from a text of lines "value<TAB>name"
// So a dim3 is "{x=%u, y=%u, z=%u}", and takes three words.
struct Call {
  static constexpr uint16_t kKind = 129;
  static constexpr uint32_t kExpectsWork = 1;  // it is a loss if no kernel or copy follows
  static constexpr uint32_t kIsCaptured = 2;   // it went into a graph and ran nothing
  static constexpr uint32_t kHasResult = 4;
  static constexpr uint32_t kOutlastsPause = 8;  // it is recorded even while paused
  static constexpr uint32_t kLaunchesGraph = 16;
  static constexpr uint32_t kExpectsCopy = 32;  // as kExpectsWork, for a call that is no launch
  Header header;
  uint64_t id;  // becomes rocpd's stack_id
  uint64_t start;
  uint64_t end;
  uint64_t parent;     // the id of the enclosing call, or zero
  uint64_t vendor_id;  // what the runtime's GPU records call it; nested calls may share it
  int64_t result;
  uint32_t unknown_arguments;  // a bit for each argument that has no value, such as a failed output
  uint32_t flags;
  TextId signature;
  TextId kernel;        // the mangled name of the kernel that it launches
  TextId python_stack;  // see python.h; the agent fills it in
  uint32_t unused;
};

}  // namespace gputap::wire
