// A sample in an object that the SDK never saw has only an address, which these objects resolve.
#include "rocm/abi/hsa.h"
#include "rocm/devices.h"
#include "rocm/sdk/code_objects.h"

namespace gputap::rocm::sdk::code_objects {
namespace {

struct Search {
  abi::Loader loader;
  int (*get_agent_info)(uint64_t agent, uint32_t attribute, void* value);
  uint64_t next_id;
};

int add_object(uint64_t, uint64_t handle, void* raw) {
  Search& search = *static_cast<Search*>(raw);
  const auto get = [&](abi::ObjectInfo attribute, void* value) {
    return search.loader.get_info(handle, attribute, value) == 0;
  };
  abi::CodeObject object{};
  uint32_t node, length = 0;
  if (!get(abi::kAgentInfo, &object.hsa_agent) || !get(abi::kLoadBaseInfo, &object.load_base) ||
      !get(abi::kLoadSizeInfo, &object.load_size) ||
      !get(abi::kLoadDeltaInfo, &object.load_delta) ||
      search.get_agent_info(object.hsa_agent, abi::kNodeOfAgent, &node))
    return 0;
  if (get(abi::kStorageInfo, &object.storage) && object.storage == abi::kStoredInMemory) {
    get(abi::kMemoryBaseInfo, &object.memory_base);
    get(abi::kMemorySizeInfo, &object.memory_size);
  }
  guarded([&] {
    get(abi::kUriLengthInfo, &length);
    std::string uri(length + 1, '\0');
    get(abi::kUriInfo, uri.data());
    object.uri = uri.c_str();
    object.id = search.next_id++;
    if (!is_known(object.load_base)) add(object, devices::of_node(node));
  });
  return 0;
}

}  // namespace

void find_preloaded() {
  forget_preloaded();
  for (const std::string& path : loaded("libhsa-runtime64")) {
    void* hsa = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!hsa) continue;
    const auto get_table = reinterpret_cast<int (*)(uint16_t, uint16_t, size_t, void*)>(
        dlsym(hsa, "hsa_system_get_major_extension_table"));
    Search search{{}, nullptr, kFirstPreloadedId};
    search.get_agent_info =
        reinterpret_cast<decltype(search.get_agent_info)>(dlsym(hsa, "hsa_agent_get_info"));
    // This fails if HSA has not started, and then nothing is loaded.
    if (!get_table || !search.get_agent_info ||
        get_table(abi::kLoaderExtension, 1, sizeof search.loader, &search.loader) ||
        !search.loader.for_each_executable)
      continue;
    search.loader.for_each_executable(
        [](uint64_t executable, void* raw) {
          return static_cast<Search*>(raw)->loader.for_each_object(executable, add_object, raw);
        },
        &search);
    return;
  }
}

}  // namespace gputap::rocm::sdk::code_objects
