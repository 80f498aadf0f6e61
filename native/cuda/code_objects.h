// Sends each cubin once, whether it was loaded before the recording or during it.
#pragma once

#include "cuda/library.h"

namespace gputap::cuda::code_objects {

// A module loaded earlier is only delivered when a kernel of it is sampled, and then at each
// launch.
void add(CUcontext context, const CUpti_ModuleResourceData& module, bool is_new);
void remove(const CUpti_ModuleResourceData& module);

}  // namespace gputap::cuda::code_objects
