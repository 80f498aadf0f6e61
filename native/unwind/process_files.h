// Lets libdw open the files of another process, in whatever mount namespace it is.
#pragma once

#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <cstring>
#include <string>

namespace gputap::unwind {

// Each module's user data holds the process id.
inline int find_process_file(Dwfl_Module* module, void** user, const char* name, Dwarf_Addr base,
                             char** path, Elf** elf) {
  if (name[0] == '/' && !std::strstr(name, " (deleted)")) {
    const std::string inside = "/proc/" + std::to_string(intptr_t(*user)) + "/root" + name;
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
