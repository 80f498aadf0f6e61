// The DWARF call frame information (CFI) for one address: how to find the caller's registers.
#pragma once

#include <elfutils/libdw.h>

#include <vector>

#include "unwind/memory.h"
#include "unwind/registers_x86_64.h"

namespace gputap::unwind {

// libdw takes microseconds to find a rule, and applying one takes nanoseconds, so rules are cached.
class Rule {
 public:
  static std::optional<Rule> find(Dwarf_CFI* cfi, uint64_t address);
  // For code with no CFI, such as a JIT compiler's.
  static const Rule& by_frame_pointer();

  // What cannot be recovered is unknown in the result.
  Registers caller(const Registers& registers, Memory& memory) const;

  bool is_outermost = false;
  bool returns_from_signal = false;

 private:
  struct Step {
    uint8_t code;
    uint64_t first, second;
  };
  using Expression = std::vector<Step>;

  static std::optional<uint64_t> evaluate(const Expression& expression, const Registers& registers,
                                          std::optional<uint64_t> frame, Memory& memory);

  struct Saved {
    unsigned number;
    Expression expression;
    bool gives_address;  // and not the value itself
  };

  Expression cfa_;
  std::vector<Saved> saved_;
};

}  // namespace gputap::unwind
