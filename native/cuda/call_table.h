// What generate_calls.py lists about the calls of one CUDA release. Each list ends with a null
// name.
#pragma once

#include <cstdint>

namespace gputap::cuda {

struct EnumValue {
  int64_t value;
  const char* name;
};

struct Field {
  enum Kind : uint8_t { kOpaque, kSigned, kUnsigned, kPointer, kFloat, kEnum, kDim3, kText };
  enum Place : uint8_t {
    kInParameters,
    kOutput,  // behind the pointer at `offset`, once the call has succeeded
    kMember,  // at `member_offset` behind that pointer
  };
  const char* name;
  const char* type;
  const EnumValue* values;
  uint16_t offset, member_offset;
  uint8_t size;
  Kind kind;
  Place place;
};

struct CallInfo {
  const char* name;  // as CUPTI spells it, with its version
  const Field* fields;
};

struct CallTable {
  const CallInfo* calls;
  const EnumValue* runtime_results;
  const EnumValue* driver_results;
};

extern const CallTable kCalls12, kCalls13;

}  // namespace gputap::cuda
