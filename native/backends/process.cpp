#include "backends/process.h"

#include "loader/fork_guard.h"

namespace gputap::backends {

const Host* host;

// Here, because every back end links this file.
__attribute__((constructor)) static void on_load() { loader::watch_forks(); }

std::vector<std::string> loaded(std::string_view prefix) {
  struct Search {
    std::string_view prefix;
    std::vector<std::string> found;
  } search{prefix, {}};
  loader::iterate_libraries(
      [](dl_phdr_info* file, size_t, void* raw) {
        auto& search = *static_cast<Search*>(raw);
        const std::string_view path = file->dlpi_name;
        if (path.substr(path.rfind('/') + 1, search.prefix.size()) == search.prefix)
          search.found.emplace_back(path);
        return 0;
      },
      &search);
  return search.found;
}

void claim_threads_of(const void* function) {
  loader::iterate_libraries(
      [](dl_phdr_info* file, size_t, void* address) {
        for (int i = 0; i < file->dlpi_phnum; ++i) {
          const auto& segment = file->dlpi_phdr[i];
          const uintptr_t start = file->dlpi_addr + segment.p_vaddr;
          if (segment.p_type == PT_LOAD && uintptr_t(address) - start < segment.p_memsz)
            host->set_vendor_code(start, segment.p_memsz);
        }
        return 0;
      },
      const_cast<void*>(function));
}

}  // namespace gputap::backends
