// A stand-in for ROCm, split into libraries as the real one is. It aborts when a tool breaks one of
// AMD's documented rules. Its GPU runs nothing: it invents times and samples.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <functional>
#include <string>
#include <vector>

#include "rocm/abi/hook.h"
#include "rocm/abi/sdk.h"

namespace fake {

namespace abi = gputap::rocm::abi;

// The CPU is node 0, and the program runs on the second GPU.
constexpr uint32_t kNode = 2;

inline void require(bool is_kept, const char* rule) {
  if (is_kept) return;
  std::fprintf(stderr, "broken rule: %s\n", rule);
  std::abort();
}

inline std::string setting(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

inline uint32_t driver_id_of(uint32_t node) { return node ? 50'000 + node : 0; }

// HSA numbers only the nodes that it may open, as in a container that was given the second GPU.
inline uint32_t hsa_node_of(uint32_t node) {
  return node == kNode && !setting("FAKE_CONTAINER").empty() ? 1 : node;
}

// The tests' made-up addresses in a GPU's memory are its node times 2^60. Zero is the host.
inline uint32_t node_of_address(const void* address) { return uintptr_t(address) >> 60; }
constexpr int32_t kPeerCopy = -1;

inline uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * uint64_t{1000000000} + time.tv_nsec;
}

struct Object {
  std::string uri, bytes, kernel;
  uint64_t base;
  uint64_t id = 0;  // given by the SDK, if it saw the object
};
constexpr uint64_t kObjectSize = 0x10000;

struct Work {
  Object* object;  // null for a copy
  uint32_t grid[3], block[3];
  uint64_t bytes;
  int32_t direction;
  uint64_t start, end;
};

struct Call {
  abi::CallbackKind kind;
  const char* name;
  std::string arguments;
};

using Completion = std::function<void(const Work&)>;

// What a runtime offers to tools. The SDK fills it in.
struct Table {
  uint64_t (*call)(const Call& call, const std::function<uint64_t()>& body);
  Completion (*submit)(const Work& work);
  void (*allocate)(uint64_t address, uint64_t bytes);  // or frees, with no bytes
  void (*load)(Object& object, bool is_load);
};

// These are in the stand-in for HSA.
Table& hsa_table();
extern std::vector<Object*> objects;
extern std::vector<uint64_t> sampled_offsets;
void submit(Work work, Completion for_hook);

template <class Value>
void pack(std::string& bytes, const Value& value) {
  bytes.resize((bytes.size() + alignof(Value) - 1) / alignof(Value) * alignof(Value));
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class... Arguments>
uint64_t offer(Table& table, abi::CallbackKind kind, const char* name,
               const std::function<uint64_t()>& body, Arguments... arguments) {
  Call call{kind, name, {}};
  (pack(call.arguments, arguments), ...);
  return table.call ? table.call(call, body) : body();
}

}  // namespace fake

extern "C" int rocprofiler_register_library_api_table(const char* name, void* import,
                                                      uint32_t version, void** tables,
                                                      uint64_t count, void* id);

namespace fake {
// Hidden, so that each library has its own.
__attribute__((visibility("hidden"))) inline Table& registered(const char* name) {
  void* table = new Table{};
  rocprofiler_register_library_api_table(name, reinterpret_cast<void*>(registered), 1, &table, 1,
                                         nullptr);
  return *static_cast<Table*>(table);
}
}  // namespace fake
