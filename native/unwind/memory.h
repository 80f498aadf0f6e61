// Where an unwinder reads a stack from.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <cstring>
#include <optional>

namespace gputap::unwind {

class Memory {
 public:
  virtual std::optional<uint64_t> word(uint64_t address) = 0;

 protected:
  ~Memory() = default;
};

// A copy of the stack from the address `start`.
class StackCopy final : public Memory {
 public:
  StackCopy(uint64_t start, const char* bytes, uint64_t size)
      : start_(start), size_(size), bytes_(bytes) {}

  std::optional<uint64_t> word(uint64_t address) override {
    uint64_t value;
    if (size_ < sizeof value || address - start_ > size_ - sizeof value) return std::nullopt;
    std::memcpy(&value, bytes_ + (address - start_), sizeof value);
    return value;
  }

 private:
  uint64_t start_, size_;
  const char* bytes_;
};

// A running process's memory, read without stopping it. It caches one page.
class LiveMemory final : public Memory {
 public:
  explicit LiveMemory(int tid) : tid_(tid) {}

  std::optional<uint64_t> word(uint64_t address) override {
    if (const uint64_t page = address & -sizeof bytes_; page != page_) {
      const iovec local{bytes_, sizeof bytes_},
          remote{reinterpret_cast<void*>(page), sizeof bytes_};
      page_ = page;
      size_ = process_vm_readv(tid_, &local, 1, &remote, 1, 0) > 0 ? sizeof bytes_ : 0;
    }
    return StackCopy(page_, bytes_, size_).word(address);
  }

 private:
  int tid_;
  uint64_t page_ = 0, size_ = 0;
  char bytes_[4096];
};

}  // namespace gputap::unwind
