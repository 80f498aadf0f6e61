// Sends the start and the end of an operator, from RecordFunction or from a hooked BLAS call.
#pragma once

#include <cstddef>

#include "wire/records/operators.h"

namespace gputap::framework::operators {

// A wire::Operator with room for its inputs.
class OperatorRecord {
 public:
  using Wire = wire::Operator;

  OperatorRecord() { fields.sequence = -1; }

  size_t used() const { return used_; }
  // Whether numbers were left out. `rewind` then gives the room back.
  bool is_full() const { return used_ + kLongestNumber > sizeof tail_; }
  void rewind(size_t used) { used_ = used; }

  void put(int64_t number) {
    if (!is_full()) used_ = encode(number, tail_ + used_) - tail_;
  }

  // A store of a byte may alias `used_`, so one `put` for each would read and write it each time.
  void put(const int64_t* numbers, size_t count) {
    uint8_t* next = tail_ + used_;
    const uint8_t* const last = tail_ + sizeof tail_ - kLongestNumber;
    for (size_t i = 0; i < count && next <= last; ++i) next = encode(numbers[i], next);
    used_ = next - tail_;
  }

  Wire fields = wire::make<Wire>();

 private:
  static constexpr size_t kLongestNumber = 10;

  static uint8_t* encode(int64_t number, uint8_t* next) {
    uint64_t rest = uint64_t(number) << 1 ^ uint64_t(number >> 63);
    for (; rest >= 0x80; rest >>= 7) *next++ = uint8_t(rest | 0x80);
    *next++ = uint8_t(rest);
    return next;
  }

  uint8_t tail_[wire::kMaxRecordSize - sizeof(Wire)];
  size_t used_ = 0;
};

// `key` is any address that `end_operator` will be given too.
void begin_operator(const void* key, const char* name, OperatorRecord& record);
// Does nothing if this thread did not begin it.
void end_operator(const void* key);

// Whether the thread is inside an ATen operator or a BLAS call.
bool is_in_native_operator();

}  // namespace gputap::framework::operators
