#include "backends/import_slots.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <cstring>

namespace gputap::backends {
namespace {

// The table may be read-only by now, and changing its protection would race with the loader.
bool overwrite(const uintptr_t* slot, uintptr_t value) {
  const int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
  if (memory < 0) return false;
  const bool is_written = pwrite(memory, &value, sizeof value, off_t(slot)) == sizeof value;
  close(memory);
  return is_written;
}

class Library {
 public:
  explicit Library(const dl_phdr_info& file) : base_(file.dlpi_addr) {
    for (int i = 0; i < file.dlpi_phnum; ++i) {
      const auto& segment = file.dlpi_phdr[i];
      const uintptr_t start = base_ + segment.p_vaddr;
      if (segment.p_type == PT_LOAD) end_ = start + segment.p_memsz;
      // The loader has made addresses only of the entries that it could write.
      if (segment.p_type == PT_DYNAMIC && segment.p_flags & PF_W)
        dynamic_ = reinterpret_cast<const ElfW(Dyn)*>(start);
    }
  }

  bool needs(const char* path) const {
    for (const ElfW(Dyn)* next = dynamic_; next && next->d_tag; ++next)
      if (next->d_tag == DT_NEEDED && std::strstr(path, names() + next->d_un.d_val)) return true;
    return false;
  }

  // Code built with -fno-plt calls through slots of the second table.
  bool patch(std::initializer_list<ImportPatch> patches) const {
    const bool has_patched_plt = patch_table(DT_JMPREL, DT_PLTRELSZ, patches);
    return patch_table(DT_RELA, DT_RELASZ, patches) && has_patched_plt;
  }

 private:
  template <class Value>
  Value entry(ElfW(Sxword) tag) const {
    for (const ElfW(Dyn)* next = dynamic_; next && next->d_tag; ++next)
      if (next->d_tag == tag) return Value(next->d_un.d_val);
    return {};
  }

  const char* names() const { return entry<const char*>(DT_STRTAB); }

  bool patch_table(ElfW(Sxword) table, ElfW(Sxword) size,
                   std::initializer_list<ImportPatch> patches) const {
    const auto* symbols = entry<const ElfW(Sym)*>(DT_SYMTAB);
    const auto* relocations = entry<const ElfW(Rela)*>(table);
    const size_t count = entry<size_t>(size) / sizeof *relocations;
    const char* strings = names();
    bool is_patched = true;
    for (size_t i = 0; i < count; ++i) {
      const size_t symbol = ELF64_R_SYM(relocations[i].r_info);
      if (!symbol || symbols[symbol].st_shndx != SHN_UNDEF) continue;
      for (const ImportPatch& patch : patches) {
        if (!patch.real || std::strcmp(strings + symbols[symbol].st_name, patch.name) != 0)
          continue;
        const auto* slot = reinterpret_cast<const uintptr_t*>(base_ + relocations[i].r_offset);
        const bool is_unbound = table == DT_JMPREL && *slot >= base_ && *slot < end_;
        if (is_unbound || *slot == patch.real) is_patched &= overwrite(slot, patch.replacement);
      }
    }
    return is_patched;
  }

  const ElfW(Dyn) * dynamic_ = nullptr;
  uintptr_t base_, end_ = 0;
};

struct Search {
  const char* path;
  bool wants_users;
  std::initializer_list<ImportPatch> patches;
  bool is_patched = true;
};

bool patch_matching(Search search) {
  dl_iterate_phdr(
      [](dl_phdr_info* file, size_t, void* raw) {
        auto& search = *static_cast<Search*>(raw);
        const Library library(*file);
        const bool matches = search.wants_users ? library.needs(search.path)
                                                : std::strcmp(file->dlpi_name, search.path) == 0;
        if (matches) search.is_patched &= library.patch(search.patches);
        return 0;
      },
      &search);
  return search.is_patched;
}

}  // namespace

bool patch_imports_of(const char* path, std::initializer_list<ImportPatch> patches) {
  return patch_matching({path, false, patches});
}

bool patch_imports_of_users(const char* path, std::initializer_list<ImportPatch> patches) {
  return patch_matching({path, true, patches});
}

}  // namespace gputap::backends
