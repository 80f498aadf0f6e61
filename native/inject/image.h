// The files loaded in the target: their symbols, their padding, and their unwind tables.
#pragma once

#include <elfutils/libdwfl.h>

#include <map>
#include <vector>

#include "inject/outcome.h"

namespace gputap::inject {

enum class Owner {
  kApplication,
  kLibc,
  kForbidden,         // the loader, or an allocator
  kAllocatorProgram,  // the program itself, with an allocator linked in
  kUnknown,
  kNotYetRead,
};

struct Frame {
  uint64_t address;
  bool was_interrupted_by_signal;
};

struct Span {
  uint64_t start, size;
};

class Image {
 public:
  explicit Image(int tid);
  Image(const Image&) = delete;
  ~Image();

  void refresh();
  // Of a stopped thread, innermost first.
  std::vector<Frame> unwind(int tid);
  // Reading a large file's symbols is slow, so it waits for `read_pending`, when nothing is
  // stopped.
  Owner owner_of(uint64_t address);
  bool read_pending();  // whether there was any

  bool is_in_loader(uint64_t address) const;
  std::string function_at(uint64_t address) const;
  // In libc or, before glibc 2.34, libpthread or libdl. Zero if there is none.
  uint64_t libc_function(const std::string& name) const;
  // The unused ends of the last pages of code or data, in files that are never unloaded.
  std::vector<Span> segment_padding(bool of_code) const;

 private:
  std::vector<Dwfl_Module*> modules() const;

  int tid_;
  Dwfl* dwfl_;
  bool is_attached_ = false;
  Span loader_{};
  std::string program_;
  std::map<std::string, Owner> owners_;
};

}  // namespace gputap::inject
