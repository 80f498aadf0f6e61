#include "backends/loaded_libraries.h"

#include <algorithm>
#include <cstring>

#include "loader/fork_guard.h"

namespace gputap::backends {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kJumpSlot = R_X86_64_JUMP_SLOT, kGotSlot = R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
constexpr uint32_t kJumpSlot = R_AARCH64_JUMP_SLOT, kGotSlot = R_AARCH64_GLOB_DAT;
#else
constexpr uint32_t kJumpSlot = UINT32_MAX, kGotSlot = UINT32_MAX;
#endif

uint32_t gnu_hash(const char* name) {
  uint32_t hash = 5381;
  for (; *name; ++name) hash = hash * 33 + uint8_t(*name);
  return hash;
}

int add_library(dl_phdr_info* file, size_t, void* raw) {
  auto& libraries = *static_cast<LoadedLibraries*>(raw);
  libraries.emplace_back(*file);
  libraries.unloads = file->dlpi_subs;
  return 0;
}

}  // namespace

Library::Library(const dl_phdr_info& file) : path_(file.dlpi_name), base_(file.dlpi_addr) {
  for (int i = 0; i < file.dlpi_phnum; ++i) {
    const auto& segment = file.dlpi_phdr[i];
    const uintptr_t start = base_ + segment.p_vaddr, end = start + segment.p_memsz;
    if (segment.p_type == PT_LOAD) {
      start_ = std::min(start_, start);
      end_ = std::max(end_, end);
    } else if (segment.p_type == PT_DYNAMIC) {
      dynamic_ = reinterpret_cast<const ElfW(Dyn)*>(start);
    } else if (segment.p_type == PT_GNU_RELRO) {
      relro_ = start;
      relro_end_ = end;
    }
  }
}

const char* Library::file_name() const {
  const char* slash = std::strrchr(path_, '/');
  return slash ? slash + 1 : path_;
}

uintptr_t Library::number(ElfW(Sxword) tag) const {
  for (const ElfW(Dyn)* next = dynamic_; next && next->d_tag; ++next)
    if (next->d_tag == tag) return next->d_un.d_val;
  return 0;
}

// The loader makes addresses only of the entries that it can write.
template <class Entry>
const Entry* Library::table(ElfW(Sxword) tag) const {
  const uintptr_t value = number(tag);
  return reinterpret_cast<const Entry*>(!value || contains(value) ? value : base_ + value);
}

bool Library::needs(const Library& other) const {
  const uintptr_t soname = other.number(DT_SONAME);
  const char* name = soname ? other.table<char>(DT_STRTAB) + soname : other.file_name();
  const char* names = table<char>(DT_STRTAB);
  for (const ElfW(Dyn)* next = dynamic_; next && next->d_tag; ++next)
    if (next->d_tag == DT_NEEDED && std::strcmp(names + next->d_un.d_val, name) == 0) return true;
  return false;
}

Library::Definitions Library::definitions(const char* name) const {
  const auto* symbols = table<ElfW(Sym)>(DT_SYMTAB);
  const char* names = table<char>(DT_STRTAB);
  Definitions found{};
  const auto consider = [&](const ElfW(Sym) & symbol) {
    if (symbol.st_shndx == SHN_UNDEF || std::strcmp(names + symbol.st_name, name) != 0) return;
    const bool is_indirect = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
    const uintptr_t address = is_indirect ? 0 : base_ + symbol.st_value;
    found.address = found.count++ == 0 || address == found.address ? address : 0;
  };
  if (const auto* header = table<uint32_t>(DT_GNU_HASH)) {
    const uint32_t bucket_count = header[0], first_symbol = header[1], filter_words = header[2];
    const uint32_t* buckets = header + 4 + filter_words * (sizeof(uintptr_t) / sizeof *header);
    const uint32_t* chain = buckets + bucket_count;
    const uint32_t hash = gnu_hash(name);
    for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i; ++i) {
      const uint32_t link = chain[i - first_symbol];
      if ((link | 1) == (hash | 1)) consider(symbols[i]);
      if (link & 1) break;
    }
  } else if (const auto* header = table<uint32_t>(DT_HASH)) {
    std::for_each(symbols, symbols + header[1], consider);
  }
  return found;
}

void Library::for_each_import(const std::function<void(const Import&)>& visit) const {
  const auto* symbols = table<ElfW(Sym)>(DT_SYMTAB);
  const char* names = table<char>(DT_STRTAB);
  const auto scan = [&](ElfW(Sxword) tag, ElfW(Sxword) size, size_t first, uint32_t type) {
    const auto* relocations = table<ElfW(Rela)>(tag);
    const size_t count = relocations ? number(size) / sizeof *relocations : 0;
    for (size_t i = first; i < count; ++i) {
      if (ELF64_R_TYPE(relocations[i].r_info) != type) continue;
      const auto& symbol = symbols[ELF64_R_SYM(relocations[i].r_info)];
      auto* slot = reinterpret_cast<uintptr_t*>(base_ + relocations[i].r_offset);
      if (symbol.st_shndx == SHN_UNDEF) visit({names + symbol.st_name, slot, type == kJumpSlot});
    }
  };
  scan(DT_JMPREL, DT_PLTRELSZ, 0, kJumpSlot);
  // Code built with -fno-plt calls through these. The relative relocations come first.
  scan(DT_RELA, DT_RELASZ, number(DT_RELACOUNT), kGotSlot);
}

const Library* LoadedLibraries::at_address(uintptr_t address) const {
  for (const Library& library : *this)
    if (library.contains(address)) return &library;
  return nullptr;
}

void with_loaded_libraries(const std::function<void(const LoadedLibraries&)>& use) {
  // The outer iteration only holds the loader's lock of its list, which is recursive.
  loader::iterate_libraries(
      [](dl_phdr_info*, size_t, void* raw) {
        LoadedLibraries libraries;
        dl_iterate_phdr(add_library, &libraries);
        (*static_cast<std::remove_reference_t<decltype(use)>*>(raw))(libraries);
        return 1;
      },
      const_cast<void*>(static_cast<const void*>(&use)));
}

}  // namespace gputap::backends
