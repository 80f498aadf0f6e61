#include "agent/marker_slots.h"

#include <link.h>

#include "agent/spans.h"
#include "agent/threads.h"

namespace gputap::agent {
namespace {

constexpr gputap_hooks kHooks = {push_range, pop_range, start_range, leave, mark, name_thread};
constexpr char kOwner[] = "gputap";
constexpr uint32_t kSlotNote = 1;

void fill_slots_of(const char* notes, size_t size, size_t alignment) {
  const auto padded = [&](size_t offset) { return (offset + alignment - 1) & ~(alignment - 1); };
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
    const size_t name = at + sizeof note, value = padded(name + note.n_namesz);
    at = padded(value + note.n_descsz);
    if (at > size || note.n_type != kSlotNote || note.n_namesz != sizeof kOwner ||
        note.n_descsz != sizeof(int32_t) || std::memcmp(notes + name, kOwner, sizeof kOwner) != 0)
      continue;
    const auto* distance = reinterpret_cast<const int32_t*>(notes + value);
    auto* slot = reinterpret_cast<const gputap_hooks**>(uintptr_t(distance) + *distance);
    __atomic_store_n(slot, &kHooks, __ATOMIC_RELEASE);
  }
}

// Tools that rewrite a file can leave a note's header pointing outside what is loaded.
bool is_loaded(const dl_phdr_info& file, const ElfW(Phdr) & notes) {
  for (int i = 0; i < file.dlpi_phnum; ++i) {
    const auto& load = file.dlpi_phdr[i];
    if (load.p_type == PT_LOAD && load.p_flags & PF_R && notes.p_vaddr >= load.p_vaddr &&
        notes.p_vaddr + notes.p_memsz <= load.p_vaddr + load.p_filesz)
      return true;
  }
  return false;
}

int visit(dl_phdr_info* file, size_t, void*) {
  for (int i = 0; i < file->dlpi_phnum; ++i) {
    const auto& segment = file->dlpi_phdr[i];
    if (segment.p_type == PT_NOTE && is_loaded(*file, segment))
      fill_slots_of(reinterpret_cast<const char*>(file->dlpi_addr + segment.p_vaddr),
                    segment.p_memsz, segment.p_align == 8 ? 8 : 4);
  }
  return 0;
}

}  // namespace

void fill_marker_slots() { dl_iterate_phdr(visit, nullptr); }

}  // namespace gputap::agent

extern "C" __attribute__((visibility("default"))) const gputap_hooks gputap_hooks_v1 =
    gputap::agent::kHooks;
