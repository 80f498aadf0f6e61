// Reads the dynamic sections of the loaded libraries, in place of dlsym and dladdr.
//
// Those take the lock that dlopen holds while constructors run. A constructor that starts a GPU
// runtime waits for the agent's back-end lock, so a back end that called them could deadlock.
#pragma once

#include <link.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace gputap::backends {

// It may still be loading, with nothing relocated yet.
class Library {
 public:
  struct Import {
    const char* name;
    uintptr_t* slot;
    bool is_lazy;  // it is a jump slot, and so may not be bound yet
  };

  explicit Library(const dl_phdr_info& file);

  // Empty for the program itself.
  const char* path() const { return path_; }
  const char* file_name() const;
  bool contains(uintptr_t address) const { return address >= start_ && address < end_; }
  bool is_in_relro(uintptr_t address) const { return address >= relro_ && address < relro_end_; }
  bool is_relocated(uintptr_t value) const { return value && (!base_ || !contains(base_ + value)); }
  // Whether it names that library as a dependency of its own.
  bool needs(const Library& other) const;
  bool defines(const char* name) const { return definitions(name).count > 0; }
  // Zero if it has none, or if only the loader can choose: between versions, or for an IFUNC.
  uintptr_t find(const char* name) const { return definitions(name).address; }
  // The GOT slots of its undefined symbols.
  void for_each_import(const std::function<void(const Import&)>& visit) const;

 private:
  struct Definitions {
    int count;
    uintptr_t address;
  };

  Definitions definitions(const char* name) const;
  uintptr_t number(ElfW(Sxword) tag) const;
  template <class Entry>
  const Entry* table(ElfW(Sxword) tag) const;

  const char* path_;
  const ElfW(Dyn) * dynamic_ = nullptr;
  uintptr_t base_, start_ = UINTPTR_MAX, end_ = 0, relro_ = 0, relro_end_ = 0;
};

// In the order of their loading.
class LoadedLibraries : public std::vector<Library> {
 public:
  const Library* at_address(uintptr_t address) const;

  uint64_t unloads = 0;  // so far
};

// While `use` runs, no library comes or goes, no other `use` runs, and a fork waits.
void with_loaded_libraries(const std::function<void(const LoadedLibraries&)>& use);

}  // namespace gputap::backends
