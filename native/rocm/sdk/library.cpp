#include "rocm/sdk/library.h"

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "loader/fork_guard.h"

namespace gputap::rocm::sdk {

abi::Sdk api;
std::atomic<uint32_t> version;

namespace {

constexpr char kName[] = "librocprofiler-sdk.so";
constexpr uint32_t kOldest = 10000, kTooNew = 20000;

std::string unsupported(const std::string& which) {
  return "its rocprofiler-sdk is " + which + ", and gputap needs 1.x (ROCm 7.0 or later)";
}

}  // namespace

std::string find_library() {
  for (const std::string& path : loaded(kName)) return path;
  if (const char* chosen = secure_getenv("ROCPROFILER_REGISTER_LIBRARY"); chosen && *chosen)
    return chosen;
  // ROCm's wheels have only the versioned name, and PyTorch's only the plain one.
  for (const char* neighbor : {"librocprofiler-register", "libamdhip64"})
    for (const std::string& path : loaded(neighbor))
      for (const char* suffix : {".1", ""}) {
        const std::string beside = path.substr(0, path.rfind('/') + 1) + kName + suffix;
        if (access(beside.c_str(), R_OK) == 0) return beside;
      }
  return {};
}

uint32_t version_by_name(const std::string& path) {
  char real[PATH_MAX];
  const char* name = realpath(path.c_str(), real) ? std::strrchr(real, '/') : "";
  unsigned major, minor, patch;
  if (std::sscanf(name, "/librocprofiler-sdk.so.%u.%u.%u", &major, &minor, &patch) != 3) return 0;
  return major * 10000 + minor * 100 + patch;
}

std::string open_library(const std::string& path) {
  if (version) return {};
  if (path.empty()) return "its ROCm has no rocprofiler-sdk";
  if (const uint32_t named = version_by_name(path); named && named < kOldest)
    return unsupported(version_text(named));
  // Not global: the LLVM that it brings would replace that of a compiler such as Triton.
  void* library = loader::load_library(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) return std::string("its rocprofiler-sdk cannot be loaded (") + dlerror() + ')';
  abi::Sdk found{};
#define GPUTAP_FIND(name, Result, parameters) \
  found.name = reinterpret_cast<decltype(found.name)>(dlsym(library, "rocprofiler_" #name));
#define GPUTAP_REQUIRE(name, Result, parameters) \
  if (!found.name) return unsupported("without rocprofiler_" #name);
  GPUTAP_SDK_NEEDED(GPUTAP_FIND)
  GPUTAP_SDK_OPTIONAL(GPUTAP_FIND)
  GPUTAP_SDK_NEEDED(GPUTAP_REQUIRE)
  uint32_t major = 0, minor = 0, patch = 0;
  found.get_version(&major, &minor, &patch);
  const uint32_t number = major * 10000 + minor * 100 + patch;
  if (number < kOldest || number >= kTooNew) return unsupported(version_text(number));
  api = found;
  version = number;
  return {};
}

std::string version_text(uint32_t number) {
  using std::to_string;
  return to_string(number / 10000) + '.' + to_string(number / 100 % 100) + '.' +
         to_string(number % 100);
}

std::string explain(abi::Status status) {
  const char* text = api.get_status_string(status);
  return (text ? std::string(text) + ", " : "") + "status " + std::to_string(status);
}

}  // namespace gputap::rocm::sdk
