// Writes a marker's name and arguments in the layout that wire::Marker describes.
#pragma once

#include <sys/mman.h>

#include "agent/texts.h"
#include "agent/transport.h"

namespace gputap::agent {

// Counts all that it is given, and copies what fits.
class TailWriter {
 public:
  TailWriter(char* place, size_t room) : place_(place), room_(room) {}

  __attribute__((noinline)) size_t write(const char* name, const MarkerArgument* arguments,
                                         int count) {
    text(name);
    for (int i = 0; i < count; ++i) {
      bytes(&arguments[i].type, 1);
      text(arguments[i].name);
      if (arguments[i].type == 's' || arguments[i].type < 'a')
        text(arguments[i].value.text);
      else
        sized(&arguments[i].value, sizeof(int64_t));
    }
    return size_;
  }

 private:
  static constexpr size_t kLongestText = 1 << 20;

  void text(const char* text) {
    size_t size = text ? strnlen(text, kLongestText) : 0;
    if (size == kLongestText && room_ > kLongestText) lose("cut_texts", 1, "longer than 1 MiB");
    sized(text ? text : "", size);
  }

  void sized(const void* value, uint32_t size) {
    bytes(&size, sizeof size);
    bytes(value, size);
  }

  void bytes(const void* value, size_t size) {
    if (size_ + size <= room_) std::memcpy(place_ + size_, value, size);
    size_ += size;
  }

  char* place_;
  size_t room_, size_ = 0;
};

// The allocator is not safe in a signal handler, and a marker is.
__attribute__((noinline)) inline wire::TextId send_long_tail(Thread& thread, size_t size,
                                                             const char* name,
                                                             const MarkerArgument* arguments,
                                                             int count) {
  KeepErrno keep;
  void* place = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (place == MAP_FAILED) {
    lose("dropped_names", 1, "the program is out of memory");
    return 0;
  }
  TailWriter(static_cast<char*>(place), size).write(name, arguments, count);
  const wire::TextId id = intern(thread, place, size);
  munmap(place, size);
  return id;
}

// Most markers are only a short name. Returns the tail's size, or zero if the name is not short.
inline size_t write_short_name(char* tail, const char* name) {
  constexpr uint32_t kShort = 24;
  for (uint32_t size = 0; size < kShort; ++size) {
    if ((tail[sizeof size + size] = name[size])) continue;
    std::memcpy(tail, &size, sizeof size);
    return sizeof size + size;
  }
  return 0;
}

// `marker` has room for wire::kMaxSpanSize.
inline void write_marker(Thread& thread, wire::Marker* marker, uint32_t flags, const char* name,
                         const MarkerArgument* arguments, int count) {
  constexpr size_t room = wire::kMaxSpanSize - sizeof(wire::Marker);
  char* tail = reinterpret_cast<char*>(marker + 1);
  size_t size = name && !count ? write_short_name(tail, name) : 0;
  if (!size) size = TailWriter(tail, room).write(name, arguments, count);
  marker->long_tail = size > room ? send_long_tail(thread, size, name, arguments, count) : 0;
  if (size > room) size = 0;
  marker->header = {wire::Marker::kKind, uint16_t(sizeof(wire::Marker) + size), thread.serial};
  marker->flags = flags;
}

}  // namespace gputap::agent
