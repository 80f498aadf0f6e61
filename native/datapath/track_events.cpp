// Encodes columns as Perfetto's TrackEvent packets. The Python side is gputap/_native/timeline.py.
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#include "export.h"

namespace {

// Field numbers of perfetto_trace.proto.
constexpr int kTracePacket = 1;
constexpr int kTimestamp = 8, kSequenceId = 10, kTrackEvent = 11;
constexpr int kCategoryIid = 3, kAnnotation = 4, kType = 9, kNameIid = 10, kTrackUuid = 11;
constexpr int kDoubleCounterValue = 44, kFlowId = 47;
constexpr int kAnnotationNameIid = 1, kIntValue = 4, kDoubleValue = 5, kStringValue = 6;
constexpr int kStringValueIid = 17;
constexpr int kSliceBegin = 1, kSliceEnd = 2, kCounter = 4;

enum Kind : int64_t { kInt, kReal, kText, kInterned, kFlow, kCounterValue };

// Names are codes from zero; an interned id is the code plus one.
struct Events {
  int64_t sequence, type, count, ordered;
  const int64_t *order, *track, *start, *end, *name, *category;
};

// Values that belong to some of the events. An entry whose row is negative is left out.
struct Field {
  Kind kind;
  int64_t count;
  const int64_t *rows, *names;
  const int64_t* values;  // the bits of a double for kReal; for kText, offsets into `data`
  const char* data;
};

struct Entry {
  uint32_t field, index;
};

class Encoder {
 public:
  explicit Encoder(uint8_t* out) : at_(out) {}
  uint8_t* position() const { return at_; }

  void number(int field, uint64_t value) {
    varint(field << 3);
    varint(value);
  }

  void fixed(int field, int64_t bits) {
    varint(field << 3 | 1);
    append(&bits, sizeof bits);
  }

  void bytes(int field, const char* data, size_t size) {
    varint(field << 3 | 2);
    varint(size);
    if (size) append(data, size);
  }

  // Leaves one byte for the length, and moves the body in the rare case that it needs more.
  template <typename Body>
  void message(int field, Body write_body) {
    varint(field << 3 | 2);
    uint8_t* const length = at_++;
    write_body();
    const size_t size = at_ - length - 1;
    size_t width = 1;
    while (size >> (7 * width)) ++width;
    if (width > 1) std::memmove(length + width, length + 1, size);
    at_ = length;
    varint(size);
    at_ += size;
  }

 private:
  void varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) *at_++ = value | 0x80;
    *at_++ = value;
  }

  void append(const void* data, size_t size) {
    std::memcpy(at_, data, size);
    at_ += size;
  }

  uint8_t* at_;
};

void encode_value(Encoder& out, const Field& field, int64_t index) {
  const int64_t value = field.values[index];
  if (field.kind == kFlow) return out.fixed(kFlowId, value);
  if (field.kind == kCounterValue) return out.fixed(kDoubleCounterValue, value);
  out.message(kAnnotation, [&] {
    out.number(kAnnotationNameIid, field.names[index] + 1);
    if (field.kind == kInt) out.number(kIntValue, value);
    if (field.kind == kReal) out.fixed(kDoubleValue, value);
    if (field.kind == kInterned) out.number(kStringValueIid, value + 1);
    if (field.kind == kText)
      out.bytes(kStringValue, field.data + value, field.values[index + 1] - value);
  });
}

template <typename Body>
void encode_event(Encoder& out, const Events& events, int64_t row, int type, Body write_rest) {
  out.message(kTracePacket, [&] {
    out.number(kTimestamp, (type == kSliceEnd ? events.end : events.start)[row]);
    out.number(kSequenceId, events.sequence);
    out.message(kTrackEvent, [&] {
      out.number(kType, type);
      out.number(kTrackUuid, events.track[row]);
      write_rest();
    });
  });
}

// A counting sort: row r's entries are those from `first[r]` up to `first[r + 1]`.
std::vector<Entry> group_by_row(const Field* fields, uint32_t count, std::vector<int64_t>& first) {
  for (uint32_t f = 0; f < count; ++f)
    for (int64_t i = 0; i < fields[f].count; ++i)
      if (const int64_t row = fields[f].rows[i]; row >= 0) ++first[row + 2];
  std::partial_sum(first.begin(), first.end(), first.begin());
  std::vector<Entry> entries(first.back());
  for (uint32_t f = 0; f < count; ++f)
    for (uint32_t i = 0; i < fields[f].count; ++i)
      if (const int64_t row = fields[f].rows[i]; row >= 0) entries[first[row + 1]++] = {f, i};
  return entries;
}

}  // namespace

// Returns the bytes written. `buffer` needs 128 for an event, 40 for an entry, and its texts.
//
// A slice's end directly follows its begin. Perfetto sorts by time and keeps the file's order among
// equal times, which is then right for slices that touch, start together or are empty.
GPUTAP_EXPORT int64_t gputap_encode_events(const Events* events, const Field* fields,
                                           uint32_t field_count, uint8_t* buffer) {
  std::vector<int64_t> first(events->count + 2);
  const std::vector<Entry> entries = group_by_row(fields, field_count, first);
  Encoder out(buffer);
  for (int64_t i = 0; i < events->ordered; ++i) {
    const int64_t row = events->order[i];
    encode_event(out, *events, row, events->type, [&] {
      if (events->type != kCounter) {
        out.number(kNameIid, events->name[row] + 1);
        out.number(kCategoryIid, events->category[row] + 1);
      }
      for (int64_t e = first[row]; e < first[row + 1]; ++e)
        encode_value(out, fields[entries[e].field], entries[e].index);
    });
    if (events->type == kSliceBegin) encode_event(out, *events, row, kSliceEnd, [] {});
  }
  return out.position() - buffer;
}
