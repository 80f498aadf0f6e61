// Reads the memory of a process. Needs only libc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gputap::pystack {

using Address = uint64_t;

// Our own memory, for addresses that are known to be valid.
struct DirectMemory {
  template <class Value = Address>
  Value get(Address address) const {
    Value value;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return value;
  }
};

// Frames are contiguous, so one system call reads many of them, consistently.
struct PageCache {
  static constexpr size_t kPageSize = 4096, kPages = 8;
  Address addresses[kPages];
  size_t next;
  char pages[kPages][kPageSize];

  void clear() { std::memset(addresses, 0, sizeof addresses); }
};

// Reads with process_vm_readv, so a bad address is an error and not a fault. With a `pid` of zero
// it is DirectMemory.
class Memory {
 public:
  explicit Memory(int pid, PageCache* cache = nullptr) : pid_(pid), cache_(cache) {}

  bool read(Address address, void* out, size_t size) const;

  // Reads all cached pages again, in one system call.
  void refresh() const;

  // Zero if it cannot be read.
  template <class Value = Address>
  Value get(Address address) const {
    Value value;
    return read(address, &value, sizeof value) ? value : Value{};
  }

 private:
  bool fetch(Address address, void* out, size_t size) const;
  const char* page(Address start) const;

  int pid_;
  PageCache* cache_;
};

// Reads a table in chunks. Past its end, or where it cannot be read, all is zero.
class ByteStream {
 public:
  ByteStream(const Memory& memory, Address start, size_t size)
      : memory_(memory), next_(start), end_(start + size) {}

  bool is_at_end() const { return at_ == filled_ && next_ >= end_; }
  uint8_t next();

 private:
  const Memory& memory_;
  Address next_, end_;
  size_t at_ = 0, filled_ = 0;
  uint8_t chunk_[256];
};

}  // namespace gputap::pystack
