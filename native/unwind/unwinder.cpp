#include "unwind/unwinder.h"

#include <cinttypes>
#include <fstream>

namespace gputap::unwind {
namespace {

constexpr size_t kMaxDepth = 4096;

}  // namespace

void Unwinder::read_mappings(int tid) {
  std::ifstream maps("/proc/" + std::to_string(tid) + "/maps");
  for (std::string line; std::getline(maps, line);) {
    Mapping found;
    char permissions[5];
    int path = 0;
    std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n",
                &found.start, &found.end, permissions, &found.offset, &found.inode, &path);
    if (!path || permissions[2] != 'x') continue;
    found.path = line.substr(path);
    const Mapped* known = find(found.start);
    if (!known || known->mapping.start != found.start || known->mapping.end != found.end ||
        known->mapping.inode != found.inode || known->mapping.offset != found.offset)
      map(std::move(found));
  }
}

void Unwinder::map(Mapping mapping) {
  const uint64_t start = mapping.start, end = mapping.end;
  auto old = mapped_.upper_bound(start);
  while (old != mapped_.end() && old->second.mapping.start < end) {
    if (old->second.mapping.start < start) {
      mapped_[start] = old->second;
      mapped_[start].mapping.end = start;
    }
    if (old->first <= end) {
      old = mapped_.erase(old);
    } else {
      old->second.mapping.offset += end - old->second.mapping.start;
      old->second.mapping.start = end;
    }
  }
  if (!mapping.inode && mapping.path != "[vdso]") mapping = {start, end, start, 0, "[anonymous]"};
  mapped_[end] = {std::move(mapping), nullptr};
}

Unwinder::Mapped* Unwinder::find(uint64_t address) {
  const auto found = mapped_.upper_bound(address);
  return found != mapped_.end() && found->second.mapping.start <= address ? &found->second
                                                                          : nullptr;
}

void Unwinder::unwind(int tid, Registers registers, Memory& memory, Stack* stack) {
  stack->frames.clear();
  stack->is_whole = false;
  bool is_caller = false;
  while (registers[kProgramCounter] && registers[kStackPointer] &&
         stack->frames.size() < kMaxDepth) {
    const uint64_t pc = *registers[kProgramCounter], sp = *registers[kStackPointer];
    Frame frame{nullptr, is_caller ? pc - 1 : pc, sp, {}};
    for (size_t i = 0; i < frame.saved_at.size(); ++i)
      frame.saved_at[i] = registers.saved_at(kRestored[i]);
    const Rule* rule = nullptr;
    if (Mapped* mapped = find(frame.address)) {
      if (!mapped->file) mapped->file = &files_.open(tid, mapped->mapping);
      frame.file = mapped->file;
      frame.address =
          frame.file->address_of(frame.address - mapped->mapping.start + mapped->mapping.offset);
      rule = frame.file->rule_at(frame.address);
    } else if (is_caller) {
      stack->is_whole = pc == 0;  // The first frame of some threads and fibers.
      return;
    }
    stack->frames.push_back(frame);
    if (!rule) rule = &Rule::by_frame_pointer();
    stack->is_whole = rule->is_outermost;
    if (stack->is_whole) return;
    registers = rule->caller(registers, memory);
    is_caller = !rule->returns_from_signal;
    // Only a signal's handler may be on another stack.
    if (is_caller && registers[kStackPointer].value_or(0) <= sp) return;
  }
}

}  // namespace gputap::unwind
