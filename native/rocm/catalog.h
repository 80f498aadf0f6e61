// What we know of HIP's and RCCL's calls by name.
#pragma once

#include <string_view>
#include <vector>

#include "backends/field.h"

namespace gputap::rocm::catalog {

using backends::EnumValue;
using backends::Field;

enum Layout {
  kPlain,  // a struct of the parameters, as the SDK gives them
  kHooked  // each pointer is followed by room for what it points to
};

// `names` are separated by spaces, and `parameters` by commas. A parameter that begins with `out`
// points to one value that the call fills in.
struct Entry {
  std::string_view names, parameters;
};

const std::vector<Entry>& entries();
extern const EnumValue kHipResults[], kCopyKinds[], kCaptureModes[];
extern const EnumValue kRcclResults[], kRcclTypes[], kRcclOperations[];

// Null for a call that is not listed. The fields are never freed.
const Field* fields_of(std::string_view call, Layout layout);
// Of a value that is passed as `type`. It is opaque if the type is not known.
Field field_of_type(std::string_view type);

bool is_noise(std::string_view call);
bool returns_status(std::string_view call);

}  // namespace gputap::rocm::catalog
