// The tracer hooks of HIP and of the older ROCTx. They work at any time, with no SDK.
#pragma once

#include <string>

#include "rocm/abi/hook.h"

namespace gputap::rocm::hook {

// These two need the loader. `bind` is for a library whose constructors are about to run.
void bind(const std::string& path);
void bind_loaded();

// Installs the hooks that no other tool holds.
void install();
void uninstall();

bool has_hip();
// Why the HIP that is loaded cannot be hooked now, or nothing.
std::string unavailable_reason();
// Whether this HIP is one that we cannot read at all.
bool is_hip_unknown();
// Counts it as a loss if another tool has a hook that we need.
void check_for_other_tools();
void note_limitations();

void send_work(uint32_t operation, const abi::HookedWork& work);

}  // namespace gputap::rocm::hook
