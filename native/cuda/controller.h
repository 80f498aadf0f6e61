// Drives the life cycle: owns its status and the back end's one lock, and performs its actions.
#pragma once

#include <atomic>

#include "cuda/library.h"
#include "cuda/life_cycle.h"

namespace gputap::cuda::controller {

// The functions of wire/backend.h.
bool prepare();
bool start();
void flush();
void pause();
void finish();
void exit();
void probe();

// Brackets InitializeInjection, during which no CUDA call of the program can be under way.
void set_inside_cuda_start(bool is_inside);

// The rest run on the program's threads.

// Takes no lock: the event is applied before the next transition.
void observe(life_cycle::Event event);

inline std::atomic<bool> safe_point_requested;
// Returns at once if the worker has the lock.
void on_safe_point(CUcontext context);
void on_context_end(CUcontext context);
void on_module_end();
void on_other_subscriber();

}  // namespace gputap::cuda::controller
