#include "cuda/rivals.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include "cuda/library.h"

namespace gputap::cuda::rivals {
namespace {

template <auto real, class... Arguments>
CUptiResult after_us(Arguments... arguments) {
  on_arrival();
  return (cupti.*real)(arguments...);
}

template <auto real, class... Arguments>
uintptr_t detour_for(CUptiResult (*)(Arguments...)) {
  return uintptr_t(after_us<real, Arguments...>);
}

struct Imports {
  explicit Imports(const dl_phdr_info& file) {
    for (int i = 0; i < file.dlpi_phnum; ++i) {
      const auto& segment = file.dlpi_phdr[i];
      const uintptr_t start = file.dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_LOAD) end = start + segment.p_memsz;
      // The loader has made addresses only of the entries that it could write.
      if (segment.p_type == PT_DYNAMIC && segment.p_flags & PF_W)
        dynamic = reinterpret_cast<const ElfW(Dyn)*>(start);
    }
  }

  template <class Value>
  Value entry(ElfW(Sxword) tag) const {
    for (const ElfW(Dyn)* next = dynamic; next && next->d_tag; ++next)
      if (next->d_tag == tag) return Value(next->d_un.d_val);
    return {};
  }

  bool needs(const char* path) const {
    for (const ElfW(Dyn)* next = dynamic; next && next->d_tag; ++next)
      if (next->d_tag == DT_NEEDED && std::strstr(path, name(next->d_un.d_val))) return true;
    return false;
  }

  const char* name(size_t offset) const { return entry<const char*>(DT_STRTAB) + offset; }

  const ElfW(Dyn) * dynamic = nullptr;
  uintptr_t end = 0;
};

// The table may be read-only by now, and changing its protection would race with the loader.
void overwrite(const uintptr_t* slot, uintptr_t value) {
  const int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
  if (pwrite(memory, &value, sizeof value, off_t(slot)) < 0)
    host->note("cuda", "a profiler that the program starts during the recording will be refused");
  close(memory);
}

int visit(dl_phdr_info* file, size_t, void* cupti_path) {
  const Imports imports(*file);
  if (!imports.needs(static_cast<const char*>(cupti_path))) return 0;
  const auto* symbols = imports.entry<const ElfW(Sym)*>(DT_SYMTAB);
  const auto* calls = imports.entry<const ElfW(Rela)*>(DT_JMPREL);
  const char* names = imports.name(0);
  for (size_t i = 0; i < imports.entry<size_t>(DT_PLTRELSZ) / sizeof *calls; ++i) {
    const char* name = names + symbols[ELF64_R_SYM(calls[i].r_info)].st_name;
    const auto* slot = reinterpret_cast<const uintptr_t*>(file->dlpi_addr + calls[i].r_offset);
    const auto lead = [&](const char* wanted, auto real, uintptr_t detour) {
      if (!real || std::strcmp(name, wanted) != 0) return;
      // Any other value is ours already, another tool's, or not yet relocated.
      const bool is_unbound = *slot >= file->dlpi_addr && *slot < imports.end;
      if (is_unbound || *slot == uintptr_t(real)) overwrite(slot, detour);
    };
    lead("cuptiSubscribe", cupti.Subscribe, detour_for<&Cupti::Subscribe>(cupti.Subscribe));
    lead("cuptiSubscribe_v2", cupti.Subscribe_v2,
         detour_for<&Cupti::Subscribe_v2>(cupti.Subscribe_v2));
  }
  return 0;
}

}  // namespace

void watch() {
  if (Dl_info found; dladdr(reinterpret_cast<const void*>(cupti.Subscribe), &found))
    dl_iterate_phdr(visit, const_cast<char*>(found.dli_fname));
}

}  // namespace gputap::cuda::rivals
