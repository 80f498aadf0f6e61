// HIP and ROCTx each keep one tracer, and have a function that sets it but none that reads it.
#pragma once

#include <atomic>

#include "rocm/abi/hook.h"

namespace gputap::rocm::hook {

// The variable that `setter` writes, or null if its code is not the plain store that we know.
std::atomic<abi::Tracer>* slot_written_by(const void* setter);

}  // namespace gputap::rocm::hook
