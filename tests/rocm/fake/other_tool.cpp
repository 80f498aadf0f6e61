// Another profiler in the same program. It counts HIP's calls, through the SDK or the hook.
#include <dlfcn.h>

#include "fake.h"

using namespace fake;

namespace {

int calls;
void* sdk;

int initialize(void*, void*) {
  sdk = dlopen("librocprofiler-sdk.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define SDK(name) reinterpret_cast<decltype(abi::Sdk::name)>(dlsym(sdk, "rocprofiler_" #name))
  abi::Id context = 0;
  SDK(create_context)(&context);
  const abi::OnCallback count = [](abi::Callback callback, uint64_t*, void*) {
    calls += callback.phase == abi::kEnter;
  };
  SDK(configure_callback_tracing_service)(context, abi::kHipCalls, nullptr, 0, count, nullptr);
  return SDK(start_context)(context);
}

}  // namespace

extern "C" {

abi::Tool* rocprofiler_configure(uint32_t, const char*, uint32_t, abi::Client*) {
  static abi::Tool tool{sizeof tool, initialize, [](void*) {}, nullptr};
  return &tool;
}

int other_tracer(uint32_t domain, uint32_t, void*) {
  return calls += domain == abi::kCallDomain, 1;
}
int other_calls() { return calls; }
}
