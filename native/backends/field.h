// Describes a call's parameters. Each list ends with a null name.
#pragma once

#include <cstdint>

namespace gputap::backends {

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

}  // namespace gputap::backends
