#include "cuda/library.h"

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "loader/fork_guard.h"

namespace gputap::cuda {

Cupti cupti;

namespace {

int driver_major() {
  int version = 0;
  if (void* get = driver_function("cuDriverGetVersion"))
    reinterpret_cast<decltype(&cuDriverGetVersion)>(get)(&version);
  return version / 1000;
}

// Best first. A CUPTI newer than the driver does not work.
std::vector<std::string> candidates() {
  std::vector<std::string> paths = loaded("libcupti"), folders;
  for (const std::string& runtime : loaded("libcudart"))
    for (const char* way : {"/", "/../../cuda_cupti/lib/", "/../extras/CUPTI/lib64/",
                            "/../../../extras/CUPTI/lib64/"})
      folders.push_back(runtime.substr(0, runtime.rfind('/')) + way);
  const char* ours = host->option("cupti_folders");
  for (std::string_view rest = ours ? ours : ""; !rest.empty();) {
    const size_t end = std::min(rest.find(':'), rest.size());
    folders.push_back(std::string(rest.substr(0, end)) + '/');
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  folders.emplace_back();
  const bool takes_13 = driver_major() != 12;
  for (const std::string& folder : folders) {
    if (takes_13) paths.push_back(folder + "libcupti.so.13");
    paths.push_back(folder + "libcupti.so.12");
  }
  return paths;
}

std::string bind(void* library, const std::string& path) {
  Cupti found{};
#define GPUTAP_FIND(name) \
  found.name = reinterpret_cast<decltype(found.name)>(dlsym(library, "cupti" #name));
#define GPUTAP_REQUIRE(name)                          \
  if (!found.name)                                    \
    return path + " is too old: it lacks cupti" #name \
                  ". gputap needs CUDA 12 or "        \
                  "13";
  GPUTAP_CUPTI_NEEDED(GPUTAP_FIND)
  GPUTAP_CUPTI_OPTIONAL(GPUTAP_FIND)
  GPUTAP_CUPTI_NEEDED(GPUTAP_REQUIRE)
  found.GetVersion(&found.version);
  if (found.version < kCupti12_0 || found.version >= 140000)
    return path + " has API version " + std::to_string(found.version) +
           ", and gputap knows those of CUDA 12 and 13";
  cupti = found;
  claim_threads_of(reinterpret_cast<const void*>(found.GetVersion));
  return {};
}

}  // namespace

std::string load_cupti() {
  if (cupti.version) return {};
  for (const std::string& path : candidates())
    if (void* library = loader::load_library(path.c_str(), RTLD_LAZY | RTLD_LOCAL))
      return bind(library, path);
  return "found no CUPTI in the program, beside its runtime or in a toolkit; "
         "pip install 'gputap[cuda" +
         std::string(driver_major() == 12 ? "12" : "13") + "]'";
}

// 12.8.0 and its Update 1 have one API version and the same symbols. Their files tell them apart.
bool is_cupti_12_8_update_1_or_later() {
  if (cupti.version != kCupti12_8) return cupti.version > kCupti12_8;
  Dl_info library;
  char real[PATH_MAX];
  if (!dladdr(reinterpret_cast<const void*>(cupti.GetVersion), &library) ||
      !realpath(library.dli_fname, real))
    return false;
  const std::string path = real;
  const std::string wheel =
      path.substr(0, path.rfind('/')) + "/../../../nvidia_cuda_cupti_cu12-12.8.90.dist-info";
  return path.find("libcupti.so.2025.1.1") != path.npos || access(wheel.c_str(), F_OK) == 0;
}

void* driver_function(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return driver ? dlsym(driver, name) : nullptr;
}

std::string format_uuid(const CUuuid& uuid) {
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    char digits[4];
    const bool has_dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    std::snprintf(digits, sizeof digits, has_dash ? "-%02x" : "%02x", uint8_t(uuid.bytes[i]));
    text += digits;
  }
  return text;
}

std::string explain(CUptiResult result) {
  const char* name = nullptr;
  cupti.GetResultString(result, &name);
  return name ? name : "CUPTI error " + std::to_string(result);
}

}  // namespace gputap::cuda
