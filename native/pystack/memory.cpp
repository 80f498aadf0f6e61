#include "pystack/memory.h"

#include <sys/uio.h>

#include <algorithm>

namespace gputap::pystack {

constexpr size_t kPageSize = PageCache::kPageSize;

bool Memory::read(Address address, void* out, size_t size) const {
  if (address < kPageSize) return false;  // a field of a null object
  if (!pid_) return std::memcpy(out, reinterpret_cast<const void*>(address), size), true;
  if (!cache_ || size > kPageSize) return fetch(address, out, size);
  for (char* next = static_cast<char*>(out); size;) {
    const size_t skip = address % kPageSize, part = std::min(size, kPageSize - skip);
    const char* found = page(address - skip);
    if (!found) return false;
    std::memcpy(next, found + skip, part);
    next += part, address += part, size -= part;
  }
  return true;
}

void Memory::refresh() const {
  iovec local[PageCache::kPages], remote[PageCache::kPages];
  size_t count = 0;
  for (size_t slot = 0; slot < PageCache::kPages; ++slot) {
    if (!cache_->addresses[slot]) continue;
    local[count] = {cache_->pages[slot], kPageSize};
    remote[count++] = {reinterpret_cast<void*>(cache_->addresses[slot]), kPageSize};
  }
  if (count && process_vm_readv(pid_, local, count, remote, count, 0) != ssize_t(count * kPageSize))
    cache_->clear();
}

bool Memory::fetch(Address address, void* out, size_t size) const {
  const iovec local{out, size}, remote{reinterpret_cast<void*>(address), size};
  return process_vm_readv(pid_, &local, 1, &remote, 1, 0) == ssize_t(size);
}

const char* Memory::page(Address start) const {
  if (!start) return nullptr;
  for (size_t slot = 0; slot < PageCache::kPages; ++slot)
    if (cache_->addresses[slot] == start) return cache_->pages[slot];
  const size_t slot = cache_->next++ % PageCache::kPages;
  const bool is_read = fetch(start, cache_->pages[slot], kPageSize);
  cache_->addresses[slot] = is_read ? start : 0;
  return is_read ? cache_->pages[slot] : nullptr;
}

uint8_t ByteStream::next() {
  if (at_ == filled_) {
    const size_t size = next_ < end_ ? std::min<size_t>(sizeof chunk_, end_ - next_) : 0;
    if (!size || !memory_.read(next_, chunk_, size)) return next_ = end_, 0;
    next_ += size;
    filled_ = size;
    at_ = 0;
  }
  return chunk_[at_++];
}

}  // namespace gputap::pystack
