// Puts records into shared memory, with no lock, allocation or system call.
#pragma once

#include "agent/state.h"

namespace gputap::agent {

bool join_recording(Thread& thread);
bool take_chunk(Thread& thread, uint32_t size);
void return_chunk(Thread& thread);

// Gives the calling thread sole use of its state, if there is a recording.
class Writer {
 public:
  Writer() {
    Thread& thread = this_thread;
    const uint32_t recording = process->recording.load(std::memory_order_acquire);
    if (__builtin_expect(thread.is_busy, false)) {
      if (recording) count_dropped();
      return;
    }
    thread.is_busy = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (__builtin_expect(recording && thread.recording == recording, true) ||
        join_recording(thread))
      thread_ = &thread;
    else
      thread.is_busy = false;
  }

  ~Writer() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (thread_) thread_->is_busy = false;
  }

  Writer(const Writer&) = delete;
  explicit operator bool() const { return thread_; }
  Thread& operator*() const { return *thread_; }
  Thread* operator->() const { return thread_; }

 private:
  static void count_dropped();
  Thread* thread_ = nullptr;
};

// Room for a record of `size` bytes, or null if the collector is behind.
inline char* reserve(Thread& thread, uint32_t size) {
  if (thread.used + size > wire::kMaxRecordSize && !take_chunk(thread, size)) return nullptr;
  return thread.chunk->data + thread.used;
}

inline void commit(Thread& thread, uint32_t size) {
  thread.used += wire::aligned(size);
  thread.chunk->committed.store(thread.used, std::memory_order_release);
  // The collector's core was the last to touch what comes next.
  __builtin_prefetch(thread.chunk->data + thread.used + 64, 1);
  __builtin_prefetch(thread.chunk->data + thread.used + 128, 1);
}

// Wider loads, as memcpy makes, stall on fields that were stored a moment ago.
inline void copy_fresh(void* to, const void* from, uint32_t size) {
  for (uint32_t at = 0; at < size; at += wire::kRecordAlignment) {
    std::memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at,
                wire::kRecordAlignment);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
}

// Copies a record that already names its thread, and is padded to the alignment.
inline bool append(Thread& thread, const void* record, uint32_t size) {
  char* place = reserve(thread, size);
  if (!place) {
    thread.region->dropped_records.fetch_add(1, std::memory_order_relaxed);
    return false;
  }
  copy_fresh(place, record, size);
  commit(thread, size);
  return true;
}

// Copies a record that has no tail.
template <class Record>
bool send(Thread& thread, Record record) {
  record.header.thread = thread.serial;
  return append(thread, &record, sizeof record);
}

inline bool is_paused(const wire::Region& region) {
  return region.words[wire::kPaused].load(std::memory_order_relaxed);
}

bool emit(const wire::Header* record);
void lose(const char* name, uint64_t count, const char* detail);

}  // namespace gputap::agent
