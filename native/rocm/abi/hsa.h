// The part of HSA that describes agents, memory and loaded code objects.
// Every function returns zero for success.
#pragma once

#include <cstdint>

namespace gputap::rocm::abi {

constexpr uint16_t kLoaderExtension = 0x201;
constexpr uint32_t kTypeOfAgent = 17, kNodeOfAgent = 0xa004, kDriverIdOfAgent = 0xa112;
constexpr uint32_t kCpuAgent = 0;
constexpr uint32_t kUnknownPointer = 0, kLockedPointer = 2;

struct PointerInfo {
  uint32_t size;
  uint32_t type;
  uint64_t unused[4];
  uint64_t owner;
};

enum ObjectInfo : uint32_t {
  kAgentInfo = 3,
  kStorageInfo = 4,
  kMemoryBaseInfo = 5,
  kMemorySizeInfo = 6,
  kLoadDeltaInfo = 8,
  kLoadBaseInfo = 9,
  kLoadSizeInfo = 10,
  kUriLengthInfo = 11,
  kUriInfo = 12,
};

struct Loader {
  void* unused_1[3];
  int (*for_each_object)(uint64_t executable, int (*)(uint64_t, uint64_t object, void*), void*);
  int (*get_info)(uint64_t object, ObjectInfo attribute, void* value);
  void* unused_2;
  int (*for_each_executable)(int (*)(uint64_t executable, void*), void*);
};

}  // namespace gputap::rocm::abi
