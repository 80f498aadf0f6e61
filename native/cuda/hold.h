// Records the time for which we keep one of the program's threads, if it is long enough to show.
#pragma once

#include "cuda/library.h"
#include "cuda/timing.h"
#include "wire/records/process.h"

namespace gputap::cuda {

class Hold {
 public:
  explicit Hold(uint64_t start = host->now()) : start_(start) {}
  Hold(const Hold&) = delete;

  ~Hold() {
    auto record = wire::make<wire::Hold>();
    record.start = start_;
    record.end = host->now();
    if (record.end - record.start > timing::kNoticeableHold) host->emit(&record.header);
  }

 private:
  uint64_t start_;
};

}  // namespace gputap::cuda
