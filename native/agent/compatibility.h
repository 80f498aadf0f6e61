// Finds the programs in which the agent would do harm. There it stays passive.
#pragma once

namespace gputap::agent {

// "musl" or "sanitizer", as gputap/capture/launch/descendants.py names them; or null.
const char* incompatibility();

// Whether a seccomp filter was added below `gputap run`. A process cannot read its own filters, so
// any system call that the dynamic loader does not make too could kill it.
bool has_unknown_seccomp_filter();
// Whether this process has asked for one since it started. Makes no system call.
bool is_self_sandboxed();

// Another preloaded library's wrappers of libc may not work until its constructor has run. The
// loader runs those of later entries first. Calls nothing.
enum class OtherPreloads { kNone, kOnlyLater, kEarlier };
OtherPreloads other_preloads();

// The path of the loaded file that holds `address`. Empty for the program itself.
const char* library_at(const void* address);

}  // namespace gputap::agent
