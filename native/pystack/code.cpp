#include "pystack/code.h"

namespace gputap::pystack {
namespace {

// Pairs of a length in bytes and a change of line.
int32_t line_in_pairs(ByteStream& table, int32_t line, int64_t position) {
  constexpr int8_t kNoLine = -128;
  for (int64_t end = 0; !table.is_at_end();) {
    end += table.next();
    const int8_t change = table.next();
    if (change != kNoLine) line += change;
    if (2 * position < end) return change == kNoLine ? 0 : line;
  }
  return 0;
}

uint32_t read_unsigned(ByteStream& table) {
  uint32_t value = 0;
  for (int shift = 0; shift < 32; shift += 6) {
    const uint8_t byte = table.next();
    value |= uint32_t(byte & 63) << shift;
    if (!(byte & 64)) break;
  }
  return value;
}

uint32_t read_signed(ByteStream& table) {
  const uint32_t value = read_unsigned(table);
  return value & 1 ? -(value >> 1) : value >> 1;
}

// Since 3.11 each entry has a form and a length, then as much of a line and columns as it needs.
int32_t line_in_locations(ByteStream& table, uint32_t line, int64_t position) {
  enum Form { kSameLine = 10, kNoColumns = 13, kLong = 14, kNone = 15 };
  for (int64_t end = 0; !table.is_at_end();) {
    const uint8_t first = table.next();
    const int form = first >> 3 & 15;
    if (form < kSameLine) {
      table.next();
    } else if (form < kNoColumns) {
      line += form - kSameLine;
      table.next(), table.next();
    } else if (form != kNone) {
      line += read_signed(table);
      for (int left = form == kLong ? 3 : 0; left--;) read_unsigned(table);
    }
    if (position < (end += (first & 7) + 1)) return form == kNone ? 0 : line;
  }
  return 0;
}

}  // namespace

bool read_names(const Objects& objects, Address code, Text& function, Text& file) {
  return objects.is_a(code, "code") &&
         objects.text(objects.memory.get(code + objects.layout.code.name), function) &&
         !function.is("<interpreter trampoline>") &&
         objects.text(objects.memory.get(code + objects.layout.code.file), file);
}

int64_t position_of(const Objects& objects, const RawFrame& frame) {
  const auto& [memory, layout] = objects;
  if (layout.minor == 10) return frame.instruction;
  Address start = frame.code + layout.code.bytecode;
  // Without a GIL, each thread specialises a copy of its own.
  if (layout.frame.bytecode_copy)
    if (const uint32_t copy = memory.get<uint32_t>(frame.address + layout.frame.bytecode_copy))
      start =
          memory.get(memory.get(frame.code + layout.code.bytecode_copies) + 8 + 8 * uint64_t{copy});
  return int64_t(frame.instruction - start) / 2;
}

int32_t line_at(const Objects& objects, Address code, int64_t position) {
  const auto& [memory, layout] = objects;
  const int32_t first = memory.get<int32_t>(code + layout.code.first_line);
  if (position < 0) return first;
  ByteStream table = objects.bytes(memory.get(code + layout.code.lines));
  return layout.minor == 10 ? line_in_pairs(table, first, position)
                            : line_in_locations(table, first, position);
}

}  // namespace gputap::pystack
