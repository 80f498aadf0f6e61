// What the controller asks of each source of records. It holds its lock meanwhile.
#pragma once

#include <string>

namespace gputap::cuda {

struct Collector {
  // `is_late` if CUDA has started already. Returns why it could not, or nothing.
  std::string (*start)(bool is_late);
  // Records nothing new. What is in flight is still delivered.
  void (*stop)();
  // Delivers what has finished, without waiting for the GPU.
  void (*flush)();
  // CUPTI has been finalized, or is another tool's now: what was set up in it is gone.
  void (*reset)();
};

}  // namespace gputap::cuda
