// What a code object says about a frame. Needs only libc.
#pragma once

#include "pystack/frames.h"
#include "pystack/objects.h"

namespace gputap::pystack {

// The function is qualified, as in `Model.forward`, since 3.11. False for the code of 3.12's shim:
// that frame is on the native stack, and looks like any other only once its call has returned.
bool read_names(const Objects& objects, Address code, Text& function, Text& file);

// The code that the interpreter puts under an `__init__`, which tracebacks do not show either.
inline bool is_trampoline(const Text& file) { return file.is("__init__"); }

// Which two-byte unit of its bytecode the frame is at. Negative before the first.
int64_t position_of(const Objects& objects, const RawFrame& frame);

// Zero for an instruction that belongs to no line.
int32_t line_at(const Objects& objects, Address code, int64_t position);

}  // namespace gputap::pystack
