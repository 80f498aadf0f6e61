#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

namespace gputap {

// Maps what an agent made, or returns null. Without the seal, the other side could shrink it and so
// kill us with SIGBUS.
template <class Layout>
Layout* map_sealed(int fd) {
  struct stat status;
  const int seals = fcntl(fd, F_GET_SEALS);
  if (seals < 0 || fstat(fd, &status) != 0) return nullptr;
  errno = EPROTO;
  if (!(seals & F_SEAL_SHRINK) || status.st_size != sizeof(Layout)) return nullptr;
  void* memory = mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<Layout*>(memory);
}

}  // namespace gputap
