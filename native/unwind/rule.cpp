#include "unwind/rule.h"

#include <dwarf.h>

#include <cstdlib>
#include <memory>

namespace gputap::unwind {
namespace {

std::optional<uint64_t> combine(uint8_t code, int64_t left, int64_t right) {
  switch (code) {
    case DW_OP_plus:
      return uint64_t(left) + right;
    case DW_OP_minus:
      return uint64_t(left) - right;
    case DW_OP_mul:
      return uint64_t(left) * right;
    case DW_OP_and:
      return left & right;
    case DW_OP_shl:
      return uint64_t(left) << (right & 63);
    case DW_OP_ge:
      return left >= right;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<Rule> Rule::find(Dwarf_CFI* cfi, uint64_t address) {
  Dwarf_Frame* frame;
  if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0) return std::nullopt;
  const std::unique_ptr<void, void (*)(void*)> owner(frame, std::free);
  Dwarf_Op room[3], *steps;
  size_t count;
  const auto copied = [&] {
    Expression expression;
    for (size_t i = 0; i < count; ++i)
      expression.push_back({steps[i].atom, steps[i].number, steps[i].number2});
    return expression;
  };

  Rule rule;
  if (dwarf_frame_info(frame, nullptr, nullptr, &rule.returns_from_signal) != kProgramCounter ||
      dwarf_frame_cfa(frame, &steps, &count) != 0 || count == 0)
    return std::nullopt;
  rule.cfa_ = copied();
  for (unsigned number = 0; number < kRegisters; ++number) {
    if (number == kStackPointer || dwarf_frame_register(frame, number, room, &steps, &count) != 0)
      continue;
    if (count == 0) {
      // With no steps at all it is "the same value", and else "undefined".
      rule.is_outermost = number == kProgramCounter && steps;
      continue;
    }
    Expression expression = copied();
    const uint8_t last = expression.back().code;
    if (last == DW_OP_stack_value) expression.pop_back();
    rule.saved_.push_back({number, expression, last != DW_OP_stack_value && last != DW_OP_regx});
  }
  return rule;
}

const Rule& Rule::by_frame_pointer() {
  static const Rule rule = [] {
    Rule made;
    made.cfa_ = {{DW_OP_bregx, kFramePointer, 16}};
    made.saved_ = {{kFramePointer, {{DW_OP_bregx, kFramePointer, 0}}, true},
                   {kProgramCounter, {{DW_OP_bregx, kFramePointer, 8}}, true}};
    return made;
  }();
  return rule;
}

Registers Rule::caller(const Registers& registers, Memory& memory) const {
  const std::optional<uint64_t> frame = evaluate(cfa_, registers, std::nullopt, memory);
  Registers found = registers;
  found.keep_only(kCalleeSaved);
  found.set(kStackPointer, frame);
  for (const auto& [number, expression, gives_address] : saved_) {
    const std::optional<uint64_t> result = evaluate(expression, registers, frame, memory);
    const uint64_t place = gives_address ? result.value_or(0) : 0;
    const std::optional<uint64_t> value = place ? memory.word(place) : result;
    // After an epilogue's `pop`, tables still name the slot, which is then below a stack's copy.
    if (value || !(kCalleeSaved >> number & 1)) found.set(number, value, place);
  }
  return found;
}

// Evaluates the DWARF operations that compilers, linkers and hand-written assembly use in unwind
// tables.
std::optional<uint64_t> Rule::evaluate(const Expression& expression, const Registers& registers,
                                       std::optional<uint64_t> frame, Memory& memory) {
  uint64_t stack[8];
  size_t depth = 0;
  const auto plus = [](std::optional<uint64_t> base, uint64_t offset) {
    return base ? std::optional(*base + offset) : std::nullopt;
  };
  for (const auto& [code, first, second] : expression) {
    std::optional<uint64_t> value;
    if (code == DW_OP_call_frame_cfa) {
      value = frame;
    } else if (code == DW_OP_bregx || code == DW_OP_regx) {
      value = plus(registers[first], code == DW_OP_bregx ? second : 0);
    } else if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
      value = plus(registers[code - DW_OP_breg0], first);
    } else if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
      value = code - DW_OP_lit0;
    } else if (code >= DW_OP_const1u && code <= DW_OP_consts) {
      value = first;
    } else if (code == DW_OP_plus_uconst && depth) {
      value = stack[--depth] + first;
    } else if (code == DW_OP_deref && depth) {
      value = memory.word(stack[--depth]);
    } else if (code == DW_OP_drop && depth) {
      --depth;
      continue;
    } else if (depth >= 2) {
      depth -= 2;
      value = combine(code, stack[depth], stack[depth + 1]);
    }
    if (!value || depth == std::size(stack)) return std::nullopt;
    stack[depth++] = *value;
  }
  return depth ? std::optional(stack[depth - 1]) : std::nullopt;
}

}  // namespace gputap::unwind
