// The ring buffer into which the kernel writes a perf event's records.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sampler/descriptor.h"

namespace gputap::sampler {

class RingBuffer;

struct Record {
  uint64_t time;
  uint64_t event;  // the id of the event that was opened, also if a thread inherited it
  const RingBuffer* ring;
  const perf_event_header* header;
};

// How a sample begins, with the sample type of events.cpp.
struct SampleStart {
  perf_event_header header;
  uint64_t event;
  uint32_t pid, tid;
  uint64_t time;
  uint64_t register_abi;
};

// How every other record ends.
struct RecordEnd {
  uint32_t pid, tid;
  uint64_t time;
  uint64_t event;
};

class RingBuffer {
 public:
  // Null if that much memory may not be locked. The ring owns `event` only if it is made.
  static std::unique_ptr<RingBuffer> map(Descriptor& event, size_t size);
  ~RingBuffer();

  int fd() const { return event_.get(); }
  // Appends the records up to this time. They stay valid until `release`.
  void take(uint64_t until, std::vector<Record>& records);
  // Returns the least free space that the kernel has had since the last call.
  uint64_t release();

 private:
  RingBuffer(Descriptor event, void* memory)
      : event_(std::move(event)), page_(static_cast<perf_event_mmap_page*>(memory)) {}

  Descriptor event_;
  perf_event_mmap_page* page_;
  uint64_t taken_ = 0;
  std::string wrapped_;  // a copy of the one record that wraps around
};

}  // namespace gputap::sampler
