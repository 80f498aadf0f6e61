// The frame walker. It is the same for a thread's own stack and for another process's.
#pragma once

#include "pystack/layout.h"

namespace gputap::pystack {

struct RawFrame {
  Address address;
  Address code;
  uint64_t instruction;  // an index in 3.10, and an address since
  bool is_entry;         // the outermost frame of one call of the evaluation loop
  Address previous;
};

// Where the address of a thread's innermost frame is kept, or zero.
template <class Reader>
Address top_frame_slot(const Reader& memory, const Layout& at, Address thread) {
  if (at.minor != 11 && at.minor != 12) return thread + at.thread.frame;
  const Address cframe = memory.get(thread + at.thread.frame);
  return cframe ? cframe + at.thread.in_cframe : 0;
}

// Since 3.12, each call of the evaluation loop puts a frame with no code under its first one.
template <class Reader>
bool is_shim(const Reader& memory, const Layout& at, Address frame) {
  constexpr uint8_t kFirstOwnerOfShims = 3;
  return at.minor >= 12 &&
         memory.template get<uint8_t>(frame + at.frame.owner) >= kFirstOwnerOfShims;
}

template <class Reader>
uint64_t instruction_of(const Reader& memory, const Layout& at, Address frame) {
  const Address field = frame + at.frame.instruction;
  return at.minor == 10 ? memory.template get<int32_t>(field) : memory.get(field);
}

// Visits `frame` and its callers, until `visit` returns false or `limit` frames were passed.
// Returns whether it came to the end.
template <class Reader, class Visit>
bool walk(const Reader& memory, const Layout& at, Address frame, uint32_t limit, Visit visit) {
  constexpr Address kTagBits = 3;
  for (; frame && limit; --limit) {
    const Address previous = memory.get(frame + at.frame.previous);
    if (!is_shim(memory, at, frame)) {
      const bool is_entry = at.minor == 10 ? true
                            : at.minor == 11
                                ? memory.template get<uint8_t>(frame + at.frame.is_entry)
                                : previous && is_shim(memory, at, previous);
      const Address code = memory.get(frame + at.frame.code) & ~kTagBits;
      if (!visit(RawFrame{frame, code, instruction_of(memory, at, frame), is_entry, previous}))
        return false;
    }
    frame = previous;
  }
  return !frame;
}

}  // namespace gputap::pystack
