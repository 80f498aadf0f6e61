// The GPU, and HSA's list of code objects.
#include "rocm/abi/hsa.h"

#include <mutex>

#include "fake.h"

namespace fake {
namespace {

std::mutex mutex;
std::vector<std::function<void()>> held;
bool is_holding;

int get_fact(uint64_t handle, abi::ObjectFact fact, void* value) {
  const Object& object = *reinterpret_cast<Object*>(handle);
  const auto give = [&](auto answer) { return std::memcpy(value, &answer, sizeof answer), 0; };
  switch (fact) {
    case abi::kAgentFact:
      return give(uint64_t{kNode});
    case abi::kStorageFact:
      return give(object.uri[0] == 'm' ? abi::kStoredInMemory : 1);
    case abi::kMemoryBaseFact:
      return give(object.bytes.data());
    case abi::kMemorySizeFact:
      return give(object.bytes.size());
    case abi::kLoadDeltaFact:
    case abi::kLoadBaseFact:
      return give(object.base);
    case abi::kLoadSizeFact:
      return give(kObjectSize);
    case abi::kUriLengthFact:
      return give(uint32_t(object.uri.size()));
    default:
      return object.uri.copy(static_cast<char*>(value), object.uri.size()), 0;
  }
}

}  // namespace

std::vector<Object*> objects;
std::vector<uint64_t> sampled_offsets;

Table& hsa_table() {
  static Table& table = registered("hsa");
  return table;
}

void submit(Work work, Completion for_hook) {
  const Completion for_sdk = hsa_table().submit ? hsa_table().submit(work) : nullptr;
  auto run = [=]() mutable {
    work.start = now();
    work.end = now() + 1;
    for (const Completion& complete : {for_sdk, for_hook})
      if (complete) complete(work);
  };
  if (std::lock_guard lock(mutex); is_holding) return held.push_back(run);
  run();
}

}  // namespace fake

using namespace fake;

// While it is held, the GPU finishes nothing.
extern "C" void fake_hold(bool on) {
  std::lock_guard lock(mutex);
  is_holding = on;
  for (auto& run : held) run();
  held.clear();
}

extern "C" bool fake_has_work() {
  std::lock_guard lock(mutex);
  return !held.empty();
}

// Finishes the oldest work that is held.
extern "C" void fake_finish_one() {
  std::lock_guard lock(mutex);
  held.front()();
  held.erase(held.begin());
}

// Each kernel is sampled once at each such offset.
extern "C" void fake_sample_at(const uint64_t* offsets, int count) {
  sampled_offsets.assign(offsets, offsets + count);
}

extern "C" int hsa_agent_get_info(uint64_t agent, uint32_t fact, void* value) {
  require(fact == abi::kNodeOfAgent, "only the node is known");
  return *static_cast<uint32_t*>(value) = agent, 0;
}

extern "C" int hsa_system_get_major_extension_table(uint16_t extension, uint16_t major, size_t size,
                                                    abi::Loader* table) {
  require(extension == abi::kLoaderExtension && major == 1 && size == sizeof *table, "the loader");
  table->get_fact = get_fact;
  table->for_each_object = [](uint64_t object, int (*visit)(uint64_t, uint64_t, void*),
                              void* data) { return visit(object, object, data); };
  table->for_each_executable = [](int (*visit)(uint64_t, void*), void* data) {
    for (Object* object : objects) visit(uintptr_t(object), data);
    return 0;
  };
  return 0;
}
