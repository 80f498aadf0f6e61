#include "sampler/ring_buffer.h"

#include <sys/mman.h>

#include <algorithm>

namespace gputap::sampler {

std::unique_ptr<RingBuffer> RingBuffer::map(Descriptor& event, size_t size) {
  void* memory =
      mmap(nullptr, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
  return std::unique_ptr<RingBuffer>(
      memory == MAP_FAILED ? nullptr : new RingBuffer(std::move(event), memory));
}

RingBuffer::~RingBuffer() { munmap(page_, page_->data_offset + page_->data_size); }

void RingBuffer::take(uint64_t until, std::vector<Record>& records) {
  const uint64_t head = __atomic_load_n(&page_->data_head, __ATOMIC_ACQUIRE);
  const uint64_t size = page_->data_size;
  const char* data = reinterpret_cast<const char*>(page_) + page_->data_offset;
  while (taken_ < head) {
    const uint64_t at = taken_ % size;
    const char* bytes = data + at;
    const uint64_t length = reinterpret_cast<const perf_event_header*>(bytes)->size;
    if (at + length > size)
      bytes = wrapped_.assign(bytes, size - at).append(data, at + length - size).data();
    const auto* start = reinterpret_cast<const SampleStart*>(bytes);
    const auto* end = reinterpret_cast<const RecordEnd*>(bytes + length) - 1;
    const Record record = start->header.type == PERF_RECORD_SAMPLE
                              ? Record{start->time, start->event, this, &start->header}
                              : Record{end->time, end->event, this, &start->header};
    if (record.time > until) return;
    records.push_back(record);
    taken_ += length;
  }
}

uint64_t RingBuffer::release() {
  const uint64_t tail = __atomic_exchange_n(&page_->data_tail, taken_, __ATOMIC_SEQ_CST);
  const uint64_t used = __atomic_load_n(&page_->data_head, __ATOMIC_SEQ_CST) - tail;
  return page_->data_size - std::min<uint64_t>(used, page_->data_size);
}

}  // namespace gputap::sampler
