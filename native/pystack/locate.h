// Finds CPython in another process.
#pragma once

#include <string>

#include "pystack/layout.h"

namespace gputap::pystack {

// Returns the address of its _PyRuntime, or zero. `why_not` stays empty if it is not Python at all.
Address locate(int pid, const Memory& memory, Layout& layout, std::string& why_not);

}  // namespace gputap::pystack
