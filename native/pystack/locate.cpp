#include "pystack/locate.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <fstream>
#include <vector>

namespace gputap::pystack {
namespace {

constexpr uint32_t kMaxEntries = 4096;

constexpr uint32_t final_release(uint32_t minor) { return 3 << 24 | minor << 16 | 0xf0; }

// A loaded program or library. Its symbols are read from memory, where they survive `strip`, an
// upgrade that deleted the file, and a mount namespace.
class Module {
 public:
  Module(const Memory& memory, Address start) : memory_(memory) {
    const auto header = memory.get<Elf64_Ehdr>(start);
    if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64)
      return;
    Address dynamic = 0;
    for (uint32_t index = 0; index < header.e_phnum; ++index) {
      const auto part = memory.get<Elf64_Phdr>(start + header.e_phoff + index * sizeof(Elf64_Phdr));
      if (part.p_type == PT_LOAD && !part.p_offset) bias = start - part.p_vaddr;
      if (part.p_type == PT_DYNAMIC) dynamic = part.p_vaddr;
    }
    for (uint32_t index = 0; dynamic && index < kMaxEntries; ++index) {
      const auto entry = memory.get<Elf64_Dyn>(bias + dynamic + index * sizeof(Elf64_Dyn));
      if (entry.d_tag == DT_NULL) break;
      // glibc's loader relocates these in place, and others do not.
      const Address value = entry.d_un.d_ptr < start ? bias + entry.d_un.d_ptr : entry.d_un.d_ptr;
      if (entry.d_tag == DT_SYMTAB) symbols_ = value;
      if (entry.d_tag == DT_STRTAB) names_ = value;
      if (entry.d_tag == DT_GNU_HASH) gnu_hash_ = value;
      if (entry.d_tag == DT_HASH) sysv_hash_ = value;
    }
  }

  Address symbol(const std::string& name) const {
    if (gnu_hash_) return search_hashed(name);
    const uint32_t count = sysv_hash_ ? memory_.get<uint32_t>(sysv_hash_ + 4) : 0;
    for (uint32_t index = 0; index < count && index < 1 << 20; ++index)
      if (const Address found = symbol_if_named(index, name)) return found;
    return 0;
  }

  Address bias = 0;

 private:
  Address search_hashed(const std::string& name) const {
    struct Header {
      uint32_t buckets, first_symbol, filter_words, shift;
    };
    const auto table = memory_.get<Header>(gnu_hash_);
    if (!table.buckets) return 0;
    uint32_t hash = 5381;
    for (const unsigned char character : name) hash = hash * 33 + character;
    const Address buckets = gnu_hash_ + sizeof table + 8 * Address{table.filter_words};
    const Address chain = buckets + 4 * Address{table.buckets} - 4 * Address{table.first_symbol};
    const uint32_t first = memory_.get<uint32_t>(buckets + 4 * (hash % table.buckets));
    for (uint32_t index = first; first && index - first < kMaxEntries; ++index) {
      if (const Address found = symbol_if_named(index, name)) return found;
      if (memory_.get<uint32_t>(chain + 4 * Address{index}) & 1) break;
    }
    return 0;
  }

  Address symbol_if_named(uint32_t index, const std::string& name) const {
    const auto entry = memory_.get<Elf64_Sym>(symbols_ + index * sizeof(Elf64_Sym));
    std::string found(name.size() + 1, 0);
    const bool matches = entry.st_shndx != SHN_UNDEF &&
                         memory_.read(names_ + entry.st_name, found.data(), found.size()) &&
                         found == name + '\0';
    return matches ? bias + entry.st_value : 0;
  }

  const Memory& memory_;
  Address symbols_ = 0, names_ = 0, gnu_hash_ = 0, sysv_hash_ = 0;
};

// A static program may export nothing, but since 3.10 the runtime has a section of its own.
Address runtime_section(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const auto read = [&](uint64_t offset, auto& out) {
    return bool(file.seekg(offset).read(reinterpret_cast<char*>(&out), sizeof out));
  };
  Elf64_Ehdr header;
  Elf64_Shdr names, section;
  if (!read(0, header) || !read(header.e_shoff + header.e_shstrndx * sizeof names, names)) return 0;
  for (uint32_t index = 0; index < header.e_shnum; ++index) {
    char name[sizeof ".PyRuntime"];
    if (read(header.e_shoff + index * sizeof section, section) &&
        read(names.sh_offset + section.sh_name, name) &&
        !std::memcmp(name, ".PyRuntime", sizeof name))
      return section.sh_addr;
  }
  return 0;
}

// Without Py_Version, the release is the one in whose layout a thread points back to its
// interpreter.
uint32_t version_by_layout(const Memory& memory, Address runtime) {
  for (const uint32_t minor : {12, 11, 10}) {
    Layout layout;
    find_layout(memory, runtime, final_release(minor), layout);
    const Address interpreter = memory.get(runtime + layout.runtime.interpreters);
    const Address thread = memory.get(interpreter + layout.interpreter.threads);
    if (thread && memory.get(thread + layout.thread.interpreter) == interpreter)
      return final_release(minor);
  }
  return 0;
}

struct Candidate {
  Address start;
  bool is_program;
};

// The program comes first: if it uses _PyRuntime, the copy that counts is its own.
std::vector<Candidate> candidates(const std::string& folder) {
  char link[PATH_MAX];
  const std::string program(
      link, std::max<ssize_t>(readlink((folder + "/exe").c_str(), link, sizeof link), 0));
  std::vector<Candidate> found;
  std::ifstream maps(folder + "/maps");
  for (std::string line; std::getline(maps, line);) {
    const size_t slash = line.find('/');
    if (slash == line.npos) continue;
    const bool is_program = line.compare(slash, line.npos, program) == 0;
    if (!is_program && line.find("python3", line.rfind('/')) == line.npos) continue;
    Address start, offset;
    if (std::sscanf(line.c_str(), "%lx-%*x %*s %lx", &start, &offset) == 2 && !offset)
      found.insert(is_program ? found.begin() : found.end(), {start, is_program});
  }
  return found;
}

}  // namespace

Address locate(int pid, const Memory& memory, Layout& layout, std::string& why_not) {
  const std::string folder = "/proc/" + std::to_string(pid);
  Address runtime = 0;
  uint32_t version = 0;
  bool is_older = false;
  for (const Candidate& candidate : candidates(folder)) {
    if (char byte; !memory.read(candidate.start, &byte, 1) && errno != EFAULT && errno != ESRCH) {
      why_not = "its memory cannot be read: " + std::string(std::strerror(errno));
      return 0;
    }
    const Module module(memory, candidate.start);
    if (!runtime) runtime = module.symbol("_PyRuntime");
    if (!runtime && candidate.is_program)
      if (const Address section = runtime_section(folder + "/exe")) runtime = module.bias + section;
    if (const Address number = module.symbol("Py_Version"); number && !version)
      version = memory.get<uint32_t>(number);
    // Py_Is came with 3.10.
    is_older |= module.symbol("Py_GetVersion") && !module.symbol("Py_Is");
  }
  if (runtime && !version && !is_older) version = declared_version(memory, runtime);
  if (runtime && !version && !is_older) version = version_by_layout(memory, runtime);
  if (runtime && find_layout(memory, runtime, version, layout)) return runtime;
  if (is_older)
    why_not = "its Python is older than 3.10";
  else if (version && ((version >> 16 & 0xff) > kNewestMinor || (version & 0xf0) < 0xc0))
    why_not = "its Python is newer than 3." + std::to_string(kNewestMinor) + ", or a preview";
  return 0;
}

}  // namespace gputap::pystack
