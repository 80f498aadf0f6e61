// Decides whether a stopped thread may call pthread_create.
#pragma once

#include "inject/image.h"
#include "inject/tracee.h"

namespace gputap::inject {

// Whether the stop broke into a system call that the kernel will issue again.
bool will_restart(const Registers& registers);
// Makes a call that the stop alone has failed with EINTR restart instead. Returns whether it did.
bool hide_interruption(Tracee& tracee);
// Null at a safe point. Else it says why not.
const char* why_unsafe(Image& image, const Tracee& tracee);

constexpr long kRestartBlock = 516;

}  // namespace gputap::inject
