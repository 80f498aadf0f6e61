// The memory that CUPTI writes its records into.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gputap::cuda::buffers {

void lend(uint8_t** buffer, size_t* size, size_t* most_records);
// `is_whole` if each of its records could be read.
void take_back(uint8_t* buffer, size_t size, size_t used, bool is_whole);
void count_flush();
// Leaves out those that were recalled.
bool are_any_out();

// Lives around a call that makes CUPTI return buffers whose work has not ended. It may still write
// to those, which would corrupt the program's heap if they were freed. So none that is out during
// a recall ever is, whenever and on whichever thread it comes back.
struct Recall {
  Recall();
  Recall(const Recall&) = delete;
  ~Recall();
};

}  // namespace gputap::cuda::buffers
