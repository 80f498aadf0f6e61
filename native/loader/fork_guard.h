// Keeps the program from forking while one of our threads is inside the loader.
//
// A child inherits the lock of dl_iterate_phdr, and hangs in its first dlopen or C++ exception. One
// that is forked during a dlopen gets a loader in mid-change. Each library has its own copy of
// this.
#pragma once

#include <link.h>

namespace gputap::loader {

// Guards have no effect until this is called. Before glibc 2.36 it waits for a fork that is under
// way.
void watch_forks();

// While one exists, a fork waits. Neither waits for good, since each may need a lock of the other.
struct ForkGuard {
  ForkGuard();
  ~ForkGuard();
};

// dl_iterate_phdr and dlopen, under a guard.
int iterate_libraries(int (*visit)(dl_phdr_info*, size_t, void*), void* data);
void* load_library(const char* path, int flags);

}  // namespace gputap::loader
