// rocprofiler-register: hands the runtimes' tables to the SDK, if a tool asks for that.
#include <dlfcn.h>

#include <mutex>

#include "fake.h"

using namespace fake;

namespace {

struct Runtime {
  std::string name;
  void* table;
  bool is_handed;
};

std::recursive_mutex mutex;
std::vector<Runtime> runtimes;
void* sdk;
bool is_prepared;
std::string attached_tool;

template <class Function>
Function* from_sdk(const char* name) {
  const std::string path = setting("ROCPROFILER_REGISTER_LIBRARY", "librocprofiler-sdk.so");
  if (!sdk) sdk = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!sdk) sdk = dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  require(sdk, "a tool was asked for, and the SDK cannot be loaded");
  return reinterpret_cast<Function*>(dlsym(sdk, name));
}

void hand_over(Runtime& runtime) {
  runtime.is_handed = true;
  from_sdk<void(const char*, void*, bool)>("fake_set_table")(runtime.name.c_str(), runtime.table,
                                                             is_prepared);
}

}  // namespace

extern "C" {

int rocprofiler_register_library_api_table(const char* name, void*, uint32_t, void** tables,
                                           uint64_t, void*) {
  std::lock_guard lock(mutex);
  runtimes.push_back({name, tables[0], false});
  const bool has_tool = dlsym(RTLD_DEFAULT, "rocprofiler_configure") ||
                        std::getenv("ROCP_TOOL_LIBRARIES") ||
                        std::getenv("ROCPROFILER_REGISTER_LIBRARY");
  if (has_tool) return hand_over(runtimes.back()), 0;
  if (runtimes.back().name == "hsa" && setting("ROCP_TOOL_ATTACH") == "1")
    is_prepared = dlopen("librocprofiler-sdk-attach.so.1", RTLD_NOW);
  return 1;
}

void fake_hand_over_all() {
  std::lock_guard lock(mutex);
  for (Runtime& runtime : runtimes) hand_over(runtime);
}

int rocprofiler_register_attach(const char* environment, const char* tool) {
  std::lock_guard lock(mutex);
  if (!is_prepared || (!attached_tool.empty() && attached_tool != tool)) return 1;
  setenv("ROCP_TOOL_LIBRARIES", tool, 1);
  uint32_t count;
  std::memcpy(&count, environment, sizeof count);
  for (const char* name = environment + sizeof count; count--;) {
    const char* value = name + std::strlen(name) + 1;
    setenv(name, value, 1);
    name = value + std::strlen(value) + 1;
  }
  if (attached_tool.empty()) {
    attached_tool = tool;
    // The releases that have an attach thread also know the versioned name.
    setenv("ROCPROFILER_REGISTER_LIBRARY", "librocprofiler-sdk.so.1", 0);
    from_sdk<void(const char*)>("fake_load_tool")(tool);
    fake_hand_over_all();
  }
  return from_sdk<int()>("fake_attach")();
}

int rocprofiler_register_detach() {
  std::lock_guard lock(mutex);
  return from_sdk<int()>("fake_detach")();
}
}
