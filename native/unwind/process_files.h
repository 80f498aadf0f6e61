// Lets libdw open the files of another process, in whatever mount namespace it is.
#pragma once

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <cstring>
#include <string>

namespace gputap::unwind {

// /proc/PID/maps shows the files of a chrooted process with the path of its root in front.
inline std::string path_through_root(intptr_t pid, const char* name) {
  const std::string root = "/proc/" + std::to_string(pid) + "/root";
  char prefix[PATH_MAX];
  const ssize_t size = readlink(root.c_str(), prefix, sizeof prefix);
  if (size <= 1) return root + name;
  // What it loaded before its chroot lies outside.
  return std::strncmp(name, prefix, size) == 0 && name[size] == '/' ? root + (name + size) : name;
}

// Each module's user data holds the process id.
inline int find_process_file(Dwfl_Module* module, void** user, const char* name, Dwarf_Addr base,
                             char** path, Elf** elf) {
  if (name[0] == '/' && !std::strstr(name, " (deleted)")) {
    const std::string inside = path_through_root(intptr_t(*user), name);
    // A device file must not be opened.
    return std::strncmp(name, "/dev/", 5) == 0 && std::strncmp(name, "/dev/shm/", 9) != 0
               ? -1
               : open(inside.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  }
  return dwfl_linux_proc_find_elf(module, user, name, base, path, elf);
}

inline const Dwfl_Callbacks* process_callbacks() {
  // The standard search for debug information may go to the network.
  static const Dwfl_Callbacks callbacks = {
      find_process_file,
      [](Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*, GElf_Word,
         char**) { return -1; },
      nullptr, nullptr};
  return &callbacks;
}

}  // namespace gputap::unwind
