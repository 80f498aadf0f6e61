// ROCTx, from the older library's hook or from the SDK.
#pragma once

#include "rocm/abi/hook.h"

namespace gputap::rocm::markers {

// `range` names what is started or stopped.
void record(abi::MarkerOperation operation, const char* message, uint64_t range);

}  // namespace gputap::rocm::markers
