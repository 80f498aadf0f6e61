#include "cuda/import_hooks.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <new>

#include "backends/import_slots.h"
#include "cuda/controller.h"

namespace gputap::cuda::import_hooks {
namespace {

template <auto real, class... Arguments>
CUptiResult subscribe_after_yield(Arguments... arguments) {
  try {
    controller::on_other_subscriber();
  } catch (const std::exception& error) {
    host->lose("failed_callbacks", 1, error.what());
  }
  return (cupti.*real)(arguments...);
}

template <auto real, class... Arguments>
ImportPatch subscribe_patch(const char* name, CUptiResult (*function)(Arguments...)) {
  return {name, uintptr_t(function), uintptr_t(subscribe_after_yield<real, Arguments...>)};
}

struct ThreadStart {
  void* (*routine)(void*);
  void* argument;
};

// Ingest knows the tool's threads by this name. They would inherit that of the program's thread.
void* run_named(void* raw) {
  const ThreadStart start = *static_cast<ThreadStart*>(raw);
  delete static_cast<ThreadStart*>(raw);
  prctl(PR_SET_NAME, "CUPTI thread");
  return start.routine(start.argument);
}

int create_named_thread(pthread_t* handle, const pthread_attr_t* attributes,
                        void* (*routine)(void*), void* argument) {
  auto* start = new (std::nothrow) ThreadStart{routine, argument};
  if (!start) return pthread_create(handle, attributes, routine, argument);
  host->in_vendor_tool(true);
  const int error = pthread_create(handle, attributes, run_named, start);
  host->in_vendor_tool(false);
  if (error) delete start;
  return error;
}

}  // namespace

void install() {
  Dl_info library;
  if (!dladdr(reinterpret_cast<const void*>(cupti.Subscribe), &library)) return;
  const bool is_patched = patch_imports_of_users(
      library.dli_fname,
      {subscribe_patch<&Cupti::Subscribe>("cuptiSubscribe", cupti.Subscribe),
       subscribe_patch<&Cupti::Subscribe_v2>("cuptiSubscribe_v2", cupti.Subscribe_v2)});
  if (!is_patched)
    host->note("cuda", "a profiler that the program starts during the recording will be refused");
  patch_imports_of(library.dli_fname,
                   {{"pthread_create", uintptr_t(pthread_create), uintptr_t(create_named_thread)}});
}

}  // namespace gputap::cuda::import_hooks
