// Our CUPTI subscriber and its enabled callbacks. The caller holds the controller's lock.
//
// For each runtime function, CUPTI 13.0 keeps one count of its enabled callbacks and its calls
// under way. A call that straddles the first enabling or the last disabling leaves that count
// wrong. The function's handler then outlives cuptiFinalize, and writes to freed memory at the next
// subscribe.
#pragma once

#include <atomic>

#include "cuda/library.h"

namespace gputap::cuda::subscriber {

struct Choice {
  bool driver_noise, runtime_noise;
  bool is_late;  // else CUDA is starting, and calls wait for that anyway
};

// Keeps a subscription that exists, and the callbacks that are on. Returns why not, or nothing.
std::string subscribe(Choice choice);
void enable_module_loads(bool on);
// Only while kernels are traced. Tracing moves their code, and CUPTI 13.0 keeps the address that it
// first reported: after one untraced launch, no sample of that kernel has a PC.
void enable_module_profiled(bool on);
void disable_all_callbacks();
void unsubscribe();
// After cuptiFinalize, which ends the subscription itself.
void reset();

// While this is set, each runtime call that begins must be passed to `check_entry`, on its thread.
inline std::atomic<bool> is_enabling_runtime_callbacks;
void check_entry(CUpti_CallbackId id);

}  // namespace gputap::cuda::subscriber
