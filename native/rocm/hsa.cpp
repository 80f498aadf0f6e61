#include "rocm/hsa.h"

#include "rocm/abi/hsa.h"
#include "rocm/state.h"

namespace gputap::rocm::hsa {
namespace {

struct Api {
  int (*for_each_agent)(int (*visit)(uint64_t agent, void* data), void* data);
  int (*get_agent_info)(uint64_t agent, uint32_t attribute, void* value);
  int (*get_pointer_info)(uint64_t address, abi::PointerInfo* info, void*, void*, void*);

  std::optional<uint32_t> number(uint64_t agent, uint32_t attribute) const {
    uint32_t value = 0;
    return get_agent_info(agent, attribute, &value) ? std::nullopt : std::optional(value);
  }
};

std::atomic<const Api*> bound;

}  // namespace

void bind_loaded() {
  if (bound) return;
  for (const std::string& path : loaded("libhsa-runtime64")) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    const auto find = [&](auto& function, const char* name) {
      function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, name));
      return function != nullptr;
    };
    if (Api api{}; library && find(api.for_each_agent, "hsa_iterate_agents") &&
                   find(api.get_agent_info, "hsa_agent_get_info") &&
                   find(api.get_pointer_info, "hsa_amd_pointer_info"))
      return void(bound = new Api(api));
  }
}

uint32_t driver_id_of_node(uint32_t node) {
  struct Search {
    const Api* api;
    uint32_t node, driver_id;
  } search{bound, node, 0};
  const auto visit = [](uint64_t agent, void* raw) {
    Search& search = *static_cast<Search*>(raw);
    if (search.api->number(agent, abi::kNodeOfAgent) == search.node)
      search.driver_id = search.api->number(agent, abi::kDriverIdOfAgent).value_or(0);
    return 0;
  };
  if (search.api) search.api->for_each_agent(visit, &search);
  return search.driver_id;
}

std::optional<uint32_t> node_of_memory(uint64_t address) {
  const Api* api = bound;
  abi::PointerInfo info{};
  info.size = sizeof info;
  if (!api || !address || api->get_pointer_info(address, &info, nullptr, nullptr, nullptr))
    return std::nullopt;
  if (info.type == abi::kUnknownPointer || info.type == abi::kLockedPointer) return kHostNode;
  const std::optional<uint32_t> type =
      info.owner ? api->number(info.owner, abi::kTypeOfAgent) : std::nullopt;
  if (!type) return std::nullopt;
  return *type == abi::kCpuAgent ? kHostNode : api->number(info.owner, abi::kNodeOfAgent);
}

}  // namespace gputap::rocm::hsa
