// A sample in an object that the SDK never saw has only an address, which these objects resolve.
#include "rocm/abi/hsa.h"
#include "rocm/devices.h"
#include "rocm/sdk/code_objects.h"

namespace gputap::rocm::sdk::code_objects {
namespace {

struct Search {
  abi::Loader loader;
  int (*get_agent_fact)(uint64_t agent, uint32_t fact, void* value);
  uint64_t next_id;
};

int add_object(uint64_t, uint64_t handle, void* raw) {
  Search& search = *static_cast<Search*>(raw);
  const auto get = [&](abi::ObjectFact fact, void* value) {
    return search.loader.get_fact(handle, fact, value) == 0;
  };
  abi::CodeObject object{};
  uint32_t node, length = 0;
  if (!get(abi::kAgentFact, &object.hsa_agent) || !get(abi::kLoadBaseFact, &object.load_base) ||
      !get(abi::kLoadSizeFact, &object.load_size) ||
      !get(abi::kLoadDeltaFact, &object.load_delta) ||
      search.get_agent_fact(object.hsa_agent, abi::kNodeOfAgent, &node))
    return 0;
  if (get(abi::kStorageFact, &object.storage) && object.storage == abi::kStoredInMemory) {
    get(abi::kMemoryBaseFact, &object.memory_base);
    get(abi::kMemorySizeFact, &object.memory_size);
  }
  guarded([&] {
    get(abi::kUriLengthFact, &length);
    std::string uri(length + 1, '\0');
    get(abi::kUriFact, uri.data());
    object.uri = uri.c_str();
    object.id = search.next_id++;
    if (!is_known(object.load_base)) add(object, devices::of_node(node));
  });
  return 0;
}

}  // namespace

void find_earlier() {
  forget_earlier();
  for (const std::string& path : loaded("libhsa-runtime64")) {
    void* hsa = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!hsa) continue;
    const auto get_table = reinterpret_cast<int (*)(uint16_t, uint16_t, size_t, void*)>(
        dlsym(hsa, "hsa_system_get_major_extension_table"));
    Search search{{}, nullptr, kFirstEarlierId};
    search.get_agent_fact =
        reinterpret_cast<decltype(search.get_agent_fact)>(dlsym(hsa, "hsa_agent_get_info"));
    // This fails if HSA has not started, and then nothing is loaded.
    if (!get_table || !search.get_agent_fact ||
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
