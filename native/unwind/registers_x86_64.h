// The registers that unwinding follows, by their DWARF numbers.
#pragma once

#include <cstdint>
#include <optional>

namespace gputap::unwind {

constexpr unsigned kFramePointer = 6, kStackPointer = 7, kProgramCounter = 16, kRegisters = 17;
// rbx, rbp and r12 to r15: the callee-saved registers.
constexpr uint32_t kCalleeSaved = 1 << 3 | 1 << 6 | 0xf << 12;
constexpr unsigned kRestored[] = {3, 6, 12, 13, 14, 15, kProgramCounter};

class Registers {
 public:
  std::optional<uint64_t> operator[](uint64_t number) const {
    if (number < kRegisters && known_ >> number & 1) return values_[number];
    return std::nullopt;
  }

  // Where on the stack a register's value was found, or zero.
  uint64_t saved_at(unsigned number) const { return saved_at_[number]; }

  void set(unsigned number, std::optional<uint64_t> value, uint64_t saved_at = 0) {
    saved_at_[number] = saved_at;
    values_[number] = value.value_or(0);
    known_ = (known_ & ~(1u << number)) | uint32_t{value.has_value()} << number;
  }

  void keep_only(uint32_t mask) { known_ &= mask; }

 private:
  uint64_t values_[kRegisters] = {}, saved_at_[kRegisters] = {};
  uint32_t known_ = 0;
};

}  // namespace gputap::unwind
