// The executables and libraries that stacks pass through.
#pragma once

#include <gelf.h>

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "unwind/rule.h"

namespace gputap::unwind {

// Executable memory, as /proc/PID/maps or a perf record describes it.
struct Mapping {
  uint64_t start, end, offset, inode;
  std::string path;
};

class CodeFile {
 public:
  // Takes the descriptor, which is negative if the file could not be opened.
  CodeFile(std::string path, int fd);
  ~CodeFile();
  CodeFile(const CodeFile&) = delete;

  // Translates a file offset to an ELF virtual address.
  uint64_t address_of(uint64_t offset) const;
  const Rule* rule_at(uint64_t address);

  const std::string path;  // as the process knows it
  // Stays open, so that it can be symbolized even if the file is deleted or its container ends.
  const int fd;
  uint64_t size = 0;
  int64_t modified_ns = 0;

 private:
  Elf* elf_ = nullptr;
  Dwarf_CFI* cfi_ = nullptr;
  std::vector<GElf_Phdr> segments_;
  std::unordered_map<uint64_t, std::optional<Rule>> rules_;
};

// Opens each file once, however many processes map it.
class CodeFiles {
 public:
  // `tid` is any live thread of the process that has this mapping.
  CodeFile& open(int tid, const Mapping& mapping);

 private:
  std::map<std::tuple<std::string, uint64_t, uint64_t, int64_t>, std::unique_ptr<CodeFile>> files_;
};

}  // namespace gputap::unwind
