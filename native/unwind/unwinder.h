// Turns a thread's registers and stack into a call stack. It needs no frame
// pointers, and nothing from the process but its files.
#pragma once

#include <array>

#include "unwind/code_file.h"

namespace gputap::unwind {

struct Frame {
  CodeFile* file;    // null outside any mapping that we know
  uint64_t address;  // an ELF virtual address; for a caller, inside its call instruction
  uint64_t stack_pointer;
  // Where callees saved its return address and its registers, or zero.
  std::array<uint64_t, std::size(kRestored)> saved_at;
};

struct Stack {
  std::vector<Frame> frames;  // innermost first
  bool is_whole = false;      // it reaches the start of its thread
};

// Of one process.
class Unwinder {
 public:
  explicit Unwinder(CodeFiles& files) : files_(files) {}

  // Adds what is mapped now. `tid` is any live thread of the process, here and below.
  void read_mappings(int tid);
  // It replaces whatever was at these addresses.
  void map(Mapping mapping);

  // Only the program counter and the stack pointer must be known.
  void unwind(int tid, Registers registers, Memory& memory, Stack* stack);

 private:
  struct Mapped {
    Mapping mapping;
    CodeFile* file;  // opened on first use
  };

  Mapped* find(uint64_t address);

  CodeFiles& files_;
  std::map<uint64_t, Mapped> mapped_;  // by end
};

}  // namespace gputap::unwind
