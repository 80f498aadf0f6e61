// Records about the process and its threads.
#pragma once

#include "wire/record.h"

namespace gputap::wire {

// Tail: bytes [offset, offset + tail size) of a text of `total` bytes.
struct TextPart {
  static constexpr uint16_t kKind = 1;
  Header header;
  uint64_t offset;
  uint64_t total;
  TextId id;
  uint32_t unused;
};

struct ProcessStart {
  static constexpr uint16_t kKind = 2;
  Header header;
  uint64_t time;
  uint32_t pid;  // as the process itself sees it
  uint32_t ppid;
  TextId command;  // NUL-separated
  uint32_t unused;
};

struct ProcessEnd {
  static constexpr uint16_t kKind = 3;
  Header header;
  uint64_t time;
};

struct Note {
  static constexpr uint16_t kKind = 4;
  Header header;
  TextId topic;
  TextId text;
};

// Sent before a thread's first record.
struct ThreadStart {
  static constexpr uint16_t kKind = 5;
  static constexpr uint32_t kIsTool = 1;
  static constexpr uint32_t kStartUnseen = 2;  // `time` is only when it first recorded
  Header header;
  uint64_t time;
  uint64_t pthread;
  uint32_t system_tid;
  uint32_t parent;  // a serial, or zero
  uint32_t flags;
  TextId python_name;
  char name[16];
};

struct ThreadEnd {
  static constexpr uint16_t kKind = 6;
  Header header;
  uint64_t time;
  uint64_t cpu_ns;
  char name[16];
};

// A name for the thread that outranks the kernel's, such as NVTX's.
struct ThreadName {
  static constexpr uint16_t kKind = 7;
  Header header;
  uint64_t time;
  uint32_t system_tid;
  TextId name;
};

// The recording was paused or resumed.
struct Gate {
  static constexpr uint16_t kKind = 8;
  Header header;
  uint64_t time;
  uint64_t is_open;
};

// GPU calls and work were not recorded for this time, though the recording went on.
struct Gap {
  static constexpr uint16_t kKind = 10;
  Header header;
  uint64_t start;
  uint64_t end;
};

// gputap held a thread of the program, so what the GPU did meanwhile says nothing of it.
struct Hold {
  static constexpr uint16_t kKind = 9;
  Header header;
  uint64_t start;
  uint64_t end;
};

}  // namespace gputap::wire
