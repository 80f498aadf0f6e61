#include "agent/texts.h"

#include <algorithm>

#include "agent/transport.h"
#include "wire/records/process.h"

namespace gputap::agent {
namespace {

constexpr uint32_t kProbes = 16;
constexpr size_t kPartSize = wire::kMaxRecordSize - sizeof(wire::TextPart);
constexpr int kPatienceMs = 1000;

uint64_t mix(uint64_t a, uint64_t b) {
  const __uint128_t product = __uint128_t{a ^ 0x9e3779b97f4a7c15} * (b ^ 0xd1b54a32d192ed03);
  return uint64_t(product >> 64) ^ uint64_t(product);
}

__attribute__((noinline)) wire::TextId send_text(Thread& thread, const void* bytes, size_t total,
                                                 int patience_ms) {
  auto part = wire::make<wire::TextPart>();
  part.header.thread = thread.serial;
  part.total = total;
  part.id = ++thread.region->last_text;
  do {
    const size_t size = std::min(kPartSize, total - part.offset);
    part.header.size = sizeof part + size;
    char* place;
    while (!(place = reserve(thread, part.header.size))) {
      if (patience_ms-- <= 0 || thread.recording != process->recording) {
        lose("dropped_names", 1, "the collector fell behind");
        return 0;
      }
      KeepErrno keep;
      wire::wait(process->recording, thread.recording, 1);
    }
    std::memcpy(place, &part, sizeof part);
    std::memcpy(place + sizeof part, static_cast<const char*>(bytes) + part.offset, size);
    commit(thread, part.header.size);
    part.offset += size;
  } while (part.offset < total);
  return part.id;
}

}  // namespace

uint64_t hash(const void* bytes, size_t size) {
  const char* next = static_cast<const char*>(bytes);
  uint64_t state = size, words[2];
  for (; size >= sizeof words; size -= sizeof words, next += sizeof words) {
    std::memcpy(words, next, sizeof words);
    state = mix(words[0], words[1] ^ state);
  }
  // A copy of varying size would be a call, and stall the loads after it.
  words[0] = words[1] = 0;
  if (size >= 8) {
    std::memcpy(&words[0], next, 8);
    std::memcpy(&words[1], next + size - 8, 8);
  } else {
    while (size--) words[0] = words[0] << 8 | uint8_t(next[size]);
  }
  return mix(mix(words[0], words[1] ^ state), state) | 1;
}

wire::TextId intern(Thread& thread, const void* bytes, size_t size) {
  const uint64_t key = hash(bytes, size);
  wire::TextId id = 0;
  for (uint32_t probe = 0; probe < kProbes; ++probe) {
    wire::TextSlot& slot = thread.region->texts[((key >> 1) + probe) % wire::kTextSlots];
    uint64_t found = slot.hash.load(std::memory_order_relaxed);
    if (!found) {
      if (!id && !(id = send_text(thread, bytes, size, 0))) return 0;
      if (slot.hash.compare_exchange_strong(found, key)) return slot.id = id;
    }
    if (found != key) continue;
    if (const wire::TextId known = slot.id.load(std::memory_order_acquire)) return known;
    break;
  }
  // The table is full, or another thread is sending the same. A second copy does no harm.
  return id ? id : send_text(thread, bytes, size, 0);
}

__attribute__((flatten)) wire::TextId intern(const void* bytes, size_t size) {
  Writer thread;
  return thread ? intern(*thread, bytes, size) : 0;
}

wire::TextId define(const void* bytes, size_t size) {
  Writer thread;
  return thread ? send_text(*thread, bytes, size, kPatienceMs) : 0;
}

void note(const char* topic, const char* text) {
  auto record = wire::make<wire::Note>();
  record.topic = intern(topic, std::strlen(topic));
  record.text = intern(text, std::strlen(text));
  emit(&record.header);
}

}  // namespace gputap::agent
