// Decides whether a stopped thread may call pthread_create.
#pragma once

#include "inject/image.h"
#include "inject/tracee.h"

namespace gputap::inject {

// Whether the stop interrupted a system call that the kernel will restart.
bool will_restart(const Registers& registers);
// Makes a call that the stop alone has failed with EINTR restart instead. Returns whether it did.
bool restart_interrupted_syscall(Tracee& tracee);
// Null at a safe point, and otherwise the reason.
const char* why_unsafe(Image& image, const Tracee& tracee);

constexpr long kErestartRestartblock = 516;

}  // namespace gputap::inject
