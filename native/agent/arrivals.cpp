// Tells the ROCm back end when ROCm comes into a program that we started.
//
// No variable can do this: HIP's tracer hook has none, and the SDK's kills a program whose ROCm
// lacks the SDK.
#include <link.h>

#include <cstdlib>

#include "agent/launch.h"
#include "agent/state.h"
#include "export.h"

namespace gputap::agent {
namespace {

const char* backend_path() { return secure_getenv("GPUTAP_ROCM_BACKEND"); }

void tell_backend(const char* function, const char* argument) {
  const char* path = backend_path();
  void* library = path && start_once() ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (void* found = library ? dlsym(library, function) : nullptr)
    reinterpret_cast<void (*)(const Host*, const char*)>(found)(&host, argument);
}

// Unlike dladdr, this searches no symbols.
const char* library_at(const void* address) {
  struct Search {
    uintptr_t address;
    const char* path;
  } search{uintptr_t(address), ""};
  dl_iterate_phdr(
      [](dl_phdr_info* file, size_t, void* raw) {
        auto& search = *static_cast<Search*>(raw);
        for (int i = 0; i < file->dlpi_phnum; ++i) {
          const auto& segment = file->dlpi_phdr[i];
          if (segment.p_type == PT_LOAD &&
              search.address - (file->dlpi_addr + segment.p_vaddr) < segment.p_memsz)
            return search.path = file->dlpi_name, 1;
        }
        return 0;
      },
      &search);
  return search.path;
}

}  // namespace
}  // namespace gputap::agent

using namespace gputap::agent;

// Every library calls this, if it exists, just before its constructors. Wrapping dlopen instead
// would change where libraries are searched for.
GPUTAP_EXPORT void __gmon_start__() {
  if (!backend_path()) return;
  KeepErrno keep;
  const char* path = library_at(__builtin_return_address(0));
  if (std::strstr(path, "/libamdhip64") || std::strstr(path, "/libroctx64"))
    tell_backend("gputap_rocm_library_v1", path);
}

// Each of ROCm's runtimes offers itself to tools with this, at its first use.
GPUTAP_EXPORT int rocprofiler_register_library_api_table(const char* runtime, void* import,
                                                         uint32_t version, void** tables,
                                                         uint64_t count, void* id) {
  constexpr int kNoTools = 1;
  void* real = dlsym(RTLD_NEXT, __func__);
  if (!real) {
    // The runtime was loaded with RTLD_LOCAL, so it is among that library's dependencies.
    void* caller =
        dlopen(library_at(import ? import : __builtin_return_address(0)), RTLD_LAZY | RTLD_NOLOAD);
    real = caller ? dlsym(caller, __func__) : nullptr;
    if (!real || library_at(real) == library_at(&host)) return kNoTools;
  }
  tell_backend("gputap_rocm_runtime_v1", runtime);
  return reinterpret_cast<decltype(&rocprofiler_register_library_api_table)>(real)(
      runtime, import, version, tables, count, id);
}
