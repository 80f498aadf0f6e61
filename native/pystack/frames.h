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
Address top_frame_slot(const Reader& memory, const Layout& layout, Address thread) {
  if (layout.minor != 11 && layout.minor != 12) return thread + layout.thread.frame;
  const Address cframe = memory.get(thread + layout.thread.frame);
  return cframe ? cframe + layout.thread.in_cframe : 0;
}

// Since 3.12, each call of the evaluation loop puts a frame with no code under its first one.
template <class Reader>
bool is_shim(const Reader& memory, const Layout& layout, Address frame) {
  constexpr uint8_t kFirstOwnerOfShims = 3;
  return layout.minor >= 12 &&
         memory.template get<uint8_t>(frame + layout.frame.owner) >= kFirstOwnerOfShims;
}

template <class Reader>
uint64_t instruction_of(const Reader& memory, const Layout& layout, Address frame) {
  const Address field = frame + layout.frame.instruction;
  return layout.minor == 10 ? memory.template get<int32_t>(field) : memory.get(field);
}

// Visits `frame` and its callers, until `visit` returns false or `limit` frames were passed.
// Returns whether it came to the end.
template <class Reader, class Visit>
bool walk(const Reader& memory, const Layout& layout, Address frame, uint32_t limit, Visit visit) {
  constexpr Address kTagBits = 3;
  for (; frame && limit; --limit) {
    const Address previous = memory.get(frame + layout.frame.previous);
    if (!is_shim(memory, layout, frame)) {
      bool is_entry = true;
      if (layout.minor == 11)
        is_entry = memory.template get<uint8_t>(frame + layout.frame.is_entry);
      if (layout.minor >= 12) is_entry = previous && is_shim(memory, layout, previous);
      const Address code = memory.get(frame + layout.frame.code) & ~kTagBits;
      if (!visit(RawFrame{frame, code, instruction_of(memory, layout, frame), is_entry, previous}))
        return false;
    }
    frame = previous;
  }
  return !frame;
}

}  // namespace gputap::pystack
