#include "rocm/libraries.h"

#include <link.h>

#include <cstring>

#include "loader/fork_guard.h"

namespace gputap::rocm {
namespace {

struct Library {
  const dl_phdr_info& file;

  bool holds(const void* address) const {
    for (int i = 0; i < file.dlpi_phnum; ++i) {
      const auto& segment = file.dlpi_phdr[i];
      if (segment.p_type == PT_LOAD &&
          uintptr_t(address) - (file.dlpi_addr + segment.p_vaddr) < segment.p_memsz)
        return true;
    }
    return false;
  }

  uintptr_t value(int tag) const {
    for (int i = 0; i < file.dlpi_phnum; ++i) {
      if (file.dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
      auto* entry = reinterpret_cast<const ElfW(Dyn)*>(file.dlpi_addr + file.dlpi_phdr[i].p_vaddr);
      for (; entry->d_tag != DT_NULL; ++entry)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  // The loader has relocated these, except where the section is read-only.
  template <class Entry>
  const Entry* table(int tag) const {
    const uintptr_t address = value(tag);
    return reinterpret_cast<const Entry*>(
        address && address < file.dlpi_addr ? address + file.dlpi_addr : address);
  }

  bool exports(const char* name) const {
    const auto* header = table<uint32_t>(DT_GNU_HASH);
    if (!header || !header[0]) return false;
    const uint32_t bucket_count = header[0], first_hashed = header[1], filter_words = header[2];
    const uint32_t* buckets = header + 4 + 2 * filter_words;
    uint32_t hash = 5381;
    for (const char* next = name; *next; ++next) hash = hash * 33 + uint8_t(*next);
    for (uint32_t at = buckets[hash % bucket_count]; at && at >= first_hashed; ++at) {
      const ElfW(Sym) & symbol = table<ElfW(Sym)>(DT_SYMTAB)[at];
      if (symbol.st_shndx && std::strcmp(table<char>(DT_STRTAB) + symbol.st_name, name) == 0)
        return true;
      if (buckets[bucket_count + at - first_hashed] & 1) break;
    }
    return false;
  }
};

template <class Condition>
bool any_library(Condition is_met) {
  return loader::iterate_libraries(
      [](dl_phdr_info* file, size_t, void* raw) -> int {
        return (*static_cast<Condition*>(raw))(Library{*file});
      },
      &is_met);
}

}  // namespace

std::string name_of_library_with(const void* address) {
  const char* name = "";
  any_library([&](const Library& library) {
    if (!library.holds(address)) return false;
    name = library.table<char>(DT_STRTAB) + library.value(DT_SONAME);
    return true;
  });
  return name;
}

bool is_exported_by_another(const char* symbol) {
  static const char ours = 0;
  return any_library(
      [&](const Library& library) { return !library.holds(&ours) && library.exports(symbol); });
}

}  // namespace gputap::rocm
