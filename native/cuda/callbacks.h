// Receives CUPTI's callbacks on the program's threads, and records the calls.
#pragma once

#include <atomic>

#include "cuda/library.h"
#include "cuda/reporting.h"

namespace gputap::cuda::callbacks {

struct Settings {
  std::atomic<bool> records_calls, records_nested, expects_work;
  std::atomic<bool> has_errand;  // the next safe point must be reported
  // Sampling stops only at a safe point, so until then launches are recorded even while paused.
  std::atomic<bool> samples_name_launches;
  std::atomic<bool> sets_up_at_launch;  // CUPTI finishes starting to sample inside the next launch
  std::atomic<bool> saw_graph;
};
extern Settings settings;

// Returns why it could not, or nothing.
std::string subscribe();
void choose(reporting::Choice calls);
void follow_loads(bool on);
// Only while kernels are traced. Tracing moves their code, and CUPTI (13.0) keeps the address that
// it first reported: after one untraced launch, no sample of that kernel has a PC.
void follow_launched_modules(bool on);
void mute();
void unsubscribe();
// After cuptiFinalize, which ends the subscription itself.
void forget_subscription();
bool is_subscribed();

// The back end defines these.
void on_safe_point(CUcontext context);
void on_context_end(CUcontext context);
void on_module_end();
void on_fatal_error(const char* message);

}  // namespace gputap::cuda::callbacks
