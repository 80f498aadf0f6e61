// What generate_calls.py lists about the calls of one CUDA release. Each list ends with a null
// name.
#pragma once

#include "backends/field.h"

namespace gputap::cuda {

using backends::EnumValue;
using backends::Field;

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
