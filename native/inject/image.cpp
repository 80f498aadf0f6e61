#include "inject/image.h"

#include <gelf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "unwind/process_files.h"

namespace gputap::inject {
namespace {

constexpr size_t kMaxDepth = 4096;

std::string path_of(Dwfl_Module* module) {
  return dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
}

bool is_named(const std::string& path, std::initializer_list<const char*> stems) {
  const std::string name = path.substr(path.rfind('/') + 1);
  for (const std::string stem : stems)
    if (name.rfind(stem + ".so", 0) == 0 || name.rfind(stem + "-2.", 0) == 0) return true;
  return false;
}

bool is_libc(const std::string& path) {
  return is_named(path, {"libc", "libpthread", "libdl", "librt"}) || path.rfind("[vdso", 0) == 0;
}

bool is_loader(const std::string& path) { return is_named(path, {"ld", "ld-linux-x86-64"}); }

uint64_t find_function(Dwfl_Module* module, const std::string& wanted) {
  for (int i = 1, count = dwfl_module_getsymtab(module); i < count; ++i) {
    GElf_Sym symbol;
    GElf_Addr address;
    const char* name =
        dwfl_module_getsym_info(module, i, &symbol, &address, nullptr, nullptr, nullptr);
    if (name && symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
        GELF_ST_BIND(symbol.st_info) != STB_LOCAL && std::strcspn(name, "@") == wanted.size() &&
        wanted.compare(0, wanted.size(), name, wanted.size()) == 0)
      return address;
  }
  return 0;
}

std::vector<std::string> needed_libraries(Dwfl_Module* module) {
  std::vector<std::string> names;
  Dwarf_Addr bias;
  Elf* elf = dwfl_module_getelf(module, &bias);
  for (Elf_Scn* section = nullptr; elf && (section = elf_nextscn(elf, section));) {
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNAMIC) continue;
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(elf_getdata(section, nullptr), i, &entry); ++i)
      if (entry.d_tag == DT_NEEDED)
        if (const char* name = elf_strptr(elf, header.sh_link, entry.d_un.d_val))
          names.emplace_back(name);
  }
  return names;
}

}  // namespace

Image::Image(int tid) : tid_(tid), dwfl_(dwfl_begin(unwind::process_callbacks())) { refresh(); }

Image::~Image() { dwfl_end(dwfl_); }

void Image::refresh() {
  dwfl_report_begin(dwfl_);
  const int error = dwfl_linux_proc_report(dwfl_, tid_);
  dwfl_report_end(dwfl_, nullptr, nullptr);
  if (error == EACCES || error == EPERM) throw Outcome{"denied"};
  std::error_code ignored;
  program_ = std::filesystem::read_symlink("/proc/" + std::to_string(tid_) + "/exe", ignored);
  for (Dwfl_Module* module : modules()) {
    void** owner;
    Dwarf_Addr start, end;
    dwfl_module_info(module, &owner, &start, &end, nullptr, nullptr, nullptr, nullptr);
    *owner = reinterpret_cast<void*>(intptr_t{tid_});
    // Its locks may lie in the page after its file's end.
    if (is_loader(path_of(module))) loader_ = {start, end - start + 4096};
  }
  if (!is_attached_) is_attached_ = dwfl_linux_proc_attach(dwfl_, tid_, true) == 0;
}

std::vector<Dwfl_Module*> Image::modules() const {
  std::vector<Dwfl_Module*> found;
  dwfl_getmodules(
      dwfl_,
      [](Dwfl_Module* module, void**, const char*, Dwarf_Addr, void* list) {
        static_cast<std::vector<Dwfl_Module*>*>(list)->push_back(module);
        return int{DWARF_CB_OK};
      },
      &found, 0);
  return found;
}

std::vector<Frame> Image::unwind(int tid) {
  std::vector<Frame> frames;
  dwfl_getthread_frames(
      dwfl_, tid,
      [](Dwfl_Frame* state, void* list) {
        auto& frames = *static_cast<std::vector<Frame>*>(list);
        Dwarf_Addr address;
        bool is_exact;
        if (!dwfl_frame_pc(state, &address, &is_exact)) return int{DWARF_CB_ABORT};
        frames.push_back({address - !is_exact, is_exact && !frames.empty()});
        return int{frames.size() < kMaxDepth ? DWARF_CB_OK : DWARF_CB_ABORT};
      },
      &frames);
  return frames;
}

Owner Image::owner_of(uint64_t address) {
  Dwfl_Module* module = dwfl_addrmodule(dwfl_, address);
  Dwarf_Addr start = 0, end = 0;
  if (module) dwfl_module_info(module, nullptr, &start, &end, nullptr, nullptr, nullptr, nullptr);
  if (address < start || address >= end) return Owner::kUnknown;
  const std::string path = path_of(module);
  if (is_libc(path)) return Owner::kLibc;
  return is_loader(path) ? Owner::kForbidden
                         : owners_.emplace(path, Owner::kNotYetRead).first->second;
}

bool Image::read_pending() {
  bool has_read = false;
  for (Dwfl_Module* module : modules()) {
    const auto found = owners_.find(path_of(module));
    if (found == owners_.end() || found->second != Owner::kNotYetRead) continue;
    has_read = true;
    if (!find_function(module, "malloc"))
      found->second = Owner::kApplication;
    else
      found->second = found->first == program_ ? Owner::kAllocatorProgram : Owner::kForbidden;
  }
  return has_read;
}

bool Image::is_in_loader(uint64_t address) const { return address - loader_.start < loader_.size; }

std::string Image::function_at(uint64_t address) const {
  Dwfl_Module* module = dwfl_addrmodule(dwfl_, address);
  const char* name = module ? dwfl_module_addrname(module, address) : nullptr;
  return name ? name : "";
}

uint64_t Image::libc_function(const std::string& name) const {
  // Before glibc 2.34, libc has stubs of some of libpthread's functions.
  for (const char* stem : {"libpthread", "libdl", "libc"}) {
    uint64_t found = 0;
    // The default linker namespace's copy was loaded first, so it has the highest address.
    for (Dwfl_Module* module : modules())
      if (is_named(path_of(module), {stem})) found = std::max(found, find_function(module, name));
    if (found) return found;
  }
  return 0;
}

std::vector<Span> Image::segment_padding(bool of_code) const {
  std::vector<Span> spans;
  const uint64_t page = sysconf(_SC_PAGESIZE);
  std::vector<std::string> needed;
  for (Dwfl_Module* module : modules())
    if (path_of(module) == program_) needed = needed_libraries(module);
  const auto is_needed = [&](const std::string& path) {
    return std::any_of(needed.begin(), needed.end(), [&](const std::string& name) {
      return path.compare(path.rfind('/') + 1, name.size(), name) == 0;
    });
  };
  for (Dwfl_Module* module : modules()) {
    const std::string path = path_of(module);
    // The loader allocates from the end of its own data, and the heap may follow the program's.
    const bool is_library = is_named(path, {"libc", "libpthread"}) || is_needed(path);
    const bool is_usable = is_loader(path) || path == program_ ? of_code : is_library;
    if (!is_usable) continue;
    Dwarf_Addr bias;
    Elf* elf = dwfl_module_getelf(module, &bias);
    GElf_Phdr segment;
    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); ++i) {
      if (segment.p_type != PT_LOAD || !(segment.p_flags & (of_code ? PF_X : PF_W))) continue;
      const uint64_t start = (bias + segment.p_vaddr + segment.p_memsz + 15) & ~uint64_t{15};
      spans.push_back({start, -start % page});
    }
  }
  return spans;
}

}  // namespace gputap::inject
