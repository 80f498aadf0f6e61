// The part of HSA that lists loaded code objects. Every function returns zero for success.
#pragma once

#include <cstdint>

namespace gputap::rocm::abi {

constexpr uint16_t kLoaderExtension = 0x201;
constexpr uint32_t kNodeOfAgent = 0xa004;

enum ObjectFact : uint32_t {
  kAgentFact = 3,
  kStorageFact = 4,
  kMemoryBaseFact = 5,
  kMemorySizeFact = 6,
  kLoadDeltaFact = 8,
  kLoadBaseFact = 9,
  kLoadSizeFact = 10,
  kUriLengthFact = 11,
  kUriFact = 12,
};

struct Loader {
  void* unused_1[3];
  int (*for_each_object)(uint64_t executable, int (*)(uint64_t, uint64_t object, void*), void*);
  int (*get_fact)(uint64_t object, ObjectFact fact, void* value);
  void* unused_2;
  int (*for_each_executable)(int (*)(uint64_t executable, void*), void*);
};

}  // namespace gputap::rocm::abi
