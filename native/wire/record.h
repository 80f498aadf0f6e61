// What all records share. The layouts in records/ are the only definition: describe.py hands them
// to Python. So a record holds only fixed-width numbers, and no padding.
#pragma once

#include <cstdint>

namespace gputap::wire {

// Names bytes given to Host::intern or Host::define, within one recording. Zero is unknown.
using TextId = uint32_t;

// Kinds below this are definitions, which a flight recorder keeps. The others are events.
constexpr uint16_t kFirstEventKind = 128;
constexpr uint32_t kRecordAlignment = 8;
constexpr uint32_t kMaxRecordSize = 4032;

struct Header {
  uint16_t kind;
  uint16_t size;    // with the header and any tail, before alignment
  uint32_t thread;  // the serial of the thread that made it; the agent fills it in
};

constexpr uint32_t aligned(uint32_t size) {
  return (size + kRecordAlignment - 1) & ~(kRecordAlignment - 1);
}

// A zeroed record with no tail.
template <class Record>
constexpr Record make() {
  Record record{};
  record.header = {Record::kKind, sizeof(Record), 0};
  return record;
}

}  // namespace gputap::wire
