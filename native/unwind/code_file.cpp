#include "unwind/code_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>

namespace gputap::unwind {
namespace {

int64_t modified(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

// Every process has the same vDSO, so we read our own.
int copy_vdso() {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  const int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
  if (fd < 0 || write(fd, header, header->e_shoff + header->e_shnum * header->e_shentsize) > 0)
    return fd;
  close(fd);
  return -1;
}

// A path that opens exactly the mapped file, or none.
std::string reachable(int tid, const Mapping& mapping, struct stat* status) {
  if (mapping.path.empty() || mapping.path[0] != '/' || !mapping.inode) return {};
  const std::string process = "/proc/" + std::to_string(tid);
  char span[64];
  std::snprintf(span, sizeof span, "/map_files/%" PRIx64 "-%" PRIx64, mapping.start, mapping.end);
  const std::string inside = process + "/root" + mapping.path;
  const auto is_file = [&](const std::string& name) {
    return stat(name.c_str(), status) == 0 && S_ISREG(status->st_mode);
  };
  for (const std::string& name : {inside, process + "/exe", process + span, mapping.path})
    if (is_file(name) && status->st_ino == mapping.inode && access(name.c_str(), R_OK) == 0)
      return name;
  // overlayfs may report a different inode from the mapping's.
  struct statfs system;
  const bool is_overlay =
      statfs(inside.c_str(), &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
  return is_overlay && is_file(inside) ? inside : std::string();
}

}  // namespace

CodeFile::CodeFile(std::string name, int descriptor) : path(std::move(name)), fd(descriptor) {
  struct stat status;
  if (fd < 0 || fstat(fd, &status) != 0) return;
  size = status.st_size;
  modified_ns = modified(status);
  elf_version(EV_CURRENT);
  // Not mapped: if someone truncated the file, we would die of SIGBUS.
  elf_ = elf_begin(fd, ELF_C_READ, nullptr);
  GElf_Phdr segment;
  for (int i = 0; elf_ && gelf_getphdr(elf_, i, &segment); ++i)
    if (segment.p_type == PT_LOAD && segment.p_flags & PF_X) segments_.push_back(segment);
  if (elf_) cfi_ = dwarf_getcfi_elf(elf_);
}

CodeFile::~CodeFile() {
  if (cfi_) dwarf_cfi_end(cfi_);
  if (elf_) elf_end(elf_);
  if (fd >= 0) close(fd);
}

uint64_t CodeFile::address_of(uint64_t offset) const {
  for (const GElf_Phdr& segment : segments_)
    if (offset - segment.p_offset < segment.p_filesz)
      return offset - segment.p_offset + segment.p_vaddr;
  return offset;
}

const Rule* CodeFile::rule_at(uint64_t address) {
  if (!cfi_) return nullptr;
  const auto [found, is_new] = rules_.try_emplace(address);
  if (is_new) found->second = Rule::find(cfi_, address);
  return found->second ? &*found->second : nullptr;
}

CodeFile& CodeFiles::open(int tid, const Mapping& mapping) {
  struct stat status;
  const std::string name = reachable(tid, mapping, &status);
  if (name.empty()) status = {};
  auto& file = files_[{mapping.path, status.st_ino, status.st_size, modified(status)}];
  if (!file) {
    const int fd = mapping.path == "[vdso]"
                       ? copy_vdso()
                       : ::open(name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    file = std::make_unique<CodeFile>(mapping.path, fd);
  }
  return *file;
}

}  // namespace gputap::unwind
