#include "rocm/catalog.h"

#include <algorithm>
#include <cstring>

#include "backends/process.h"

namespace gputap::rocm::catalog {
namespace {

using backends::starts;

struct Type {
  std::string_view names;  // separated by commas
  Field::Kind kind;
  uint16_t size, alignment;
  const EnumValue* values = nullptr;
};

constexpr Type kPointer = {"", Field::kPointer, 8, 8};
constexpr Type kTypes[] = {
    {"char", Field::kSigned, 1, 1},
    {"unsigned char", Field::kUnsigned, 1, 1},
    {"unsigned short", Field::kUnsigned, 2, 2},
    {"int, hipDevice_t", Field::kSigned, 4, 4},
    {"unsigned int", Field::kUnsigned, 4, 4},
    {"long, long long", Field::kSigned, 8, 8},
    {"size_t, uint64_t, unsigned long, unsigned long long", Field::kUnsigned, 8, 8},
    {"float", Field::kFloat, 4, 4},
    {"dim3", Field::kDim3, 12, 4},
    {"hipMemcpyKind", Field::kEnum, 4, 4, kCopyKinds},
    {"hipStreamCaptureMode", Field::kEnum, 4, 4, kCaptureModes},
    {"ncclDataType_t", Field::kEnum, 4, 4, kRcclTypes},
    {"ncclRedOp_t", Field::kEnum, 4, 4, kRcclOperations},
    {"hipDeviceAttribute_t, hipFuncAttribute, hipFunction_attribute, hipGraphExecUpdateResult, "
     "hipJitOption, hipMemoryAdvise, hipPointer_attribute, hipStreamCaptureStatus",
     Field::kSigned, 4, 4},
    {"hipDeviceptr_t, hipEvent_t, hipFunction_t, hipGraph_t, hipGraphExec_t, hipGraphNode_t, "
     "hipHostFn_t, hipMemGenericAllocationHandle_t, hipMemPool_t, hipModule_t, hipStream_t, "
     "hipStreamCallback_t, ncclComm_t",
     Field::kPointer, 8, 8},
    // Only their sizes matter, to find the parameters after them.
    {"hipGraphEdgeData", Field::kOpaque, 8, 1},
    {"hipMemAccessDesc", Field::kOpaque, 12, 4},
    {"hipMemAllocationProp, hipPointerAttribute_t", Field::kOpaque, 32, 8},
    {"hipFuncAttributes, hipLaunchConfig_t, HIP_LAUNCH_CONFIG", Field::kOpaque, 56, 8},
    {"hip_Memcpy2D", Field::kOpaque, 128, 8},
    {"hipMemcpy3DParms", Field::kOpaque, 160, 8},
    {"hipDeviceProp_tR0600", Field::kOpaque, 1472, 8},
    {"ncclUniqueId", Field::kOpaque, 128, 1},
};

// They only read the host's state, and frameworks call them around every operation.
constexpr std::string_view kNoise =
    "hipApiName hipCreateChannelDesc hipCtxGetCurrent hipCtxGetDevice hipCtxSetCurrent "
    "hipDeviceGet hipDeviceGetAttribute hipDevicePrimaryCtxGetState hipDriverGetVersion "
    "hipDrvGetErrorName hipDrvGetErrorString hipDrvPointerGetAttributes hipExtGetLastError "
    "hipFuncGetAttribute hipFuncGetAttributes hipGetDevice hipGetDeviceCount hipGetErrorName "
    "hipGetErrorString hipGetFuncBySymbol hipGetLastError hipGetProcAddress hipGetStreamDeviceId "
    "hipKernelNameRef hipKernelNameRefByPtr hipPeekAtLastError hipPointerGetAttribute "
    "hipPointerGetAttributes hipStreamGetCaptureInfo hipStreamGetCaptureInfo_v2 "
    "hipStreamGetPriority hipStreamIsCapturing hipThreadExchangeStreamCaptureMode "
    "ncclCommCount ncclCommCuDevice ncclCommGetAsyncError ncclCommUserRank ncclGetErrorString "
    "ncclGetLastError ncclGetVersion";

constexpr std::string_view kWithoutStatus =
    "hipApiName hipCreateChannelDesc hipGetErrorName hipGetErrorString hipGetStreamDeviceId "
    "hipKernelNameRef hipKernelNameRefByPtr ncclGetErrorString ncclGetLastError";

std::string_view take(std::string_view& list, std::string_view separator) {
  const std::string_view first = list.substr(0, list.find(separator));
  list.remove_prefix(std::min(first.size() + separator.size(), list.size()));
  return first;
}

bool lists(std::string_view list, std::string_view separator, std::string_view word) {
  while (!list.empty())
    if (take(list, separator) == word) return true;
  return false;
}

Type type_of(std::string_view name) {
  if (name == "const char*") return {"", Field::kText, 8, 8};
  if (!name.empty() && name.back() == '*') return kPointer;
  if (starts(name, "const ")) name.remove_prefix(6);
  for (const Type& type : kTypes)
    if (lists(type.names, ", ", name)) return type;
  return {"", Field::kOpaque, 0, 1};
}

uint16_t allocate(uint16_t& end, const Type& type) {
  const uint16_t offset = (end + type.alignment - 1) / type.alignment * type.alignment;
  end = offset + type.size;
  return offset;
}

const char* duplicate(std::string_view text) { return strndup(text.data(), text.size()); }

// Both kinds of launch configuration begin with the grid and the block.
void add_configuration(std::vector<Field>& fields, uint16_t offset, bool is_drivers) {
  const auto add = [&](const char* name, const char* type, uint16_t member_offset) {
    Field field = field_of_type(type);
    field.name = name;
    field.type = type;
    field.place = Field::kMember;
    field.offset = offset;
    field.member_offset = member_offset;
    fields.push_back(field);
  };
  add("gridDim", "dim3", 0);
  add("blockDim", "dim3", 12);
  add("sharedMemBytes", is_drivers ? "unsigned int" : "size_t", 24);
  add("stream", "hipStream_t", 32);
}

const Field* parse(std::string_view parameters, Layout layout) {
  auto& fields = *new std::vector<Field>;
  for (uint16_t end = 0; !parameters.empty();) {
    std::string_view parameter = take(parameters, ", ");
    const bool is_output = starts(parameter, "out ");
    if (is_output) parameter.remove_prefix(4);
    const std::string_view type = parameter.substr(0, parameter.rfind(' '));
    const std::string_view target = type.substr(0, type.size() - 1);
    Field field = field_of_type(is_output ? target : type);
    field.name = duplicate(parameter.substr(type.size() + 1));
    field.type = duplicate(type);
    field.place = is_output ? Field::kOutput : Field::kInParameters;
    field.offset = allocate(end, type_of(type));
    fields.push_back(field);
    if (layout == kHooked && type.back() == '*') allocate(end, type_of(target));
    if (target == "const hipLaunchConfig_t" || target == "const HIP_LAUNCH_CONFIG")
      add_configuration(fields, field.offset, target == "const HIP_LAUNCH_CONFIG");
  }
  fields.push_back({});
  return fields.data();
}

// A call on the thread's own default stream has the parameters of the plain one.
std::string_view plain(std::string_view call) { return call.substr(0, call.rfind("_spt")); }

}  // namespace

Field field_of_type(std::string_view name) {
  const Type type = type_of(name);
  Field field{};
  field.kind = type.kind;
  field.size = type.kind == Field::kOpaque ? 0 : type.size;
  field.values = type.values;
  return field;
}

const Field* fields_of(std::string_view call, Layout layout) {
  for (const Entry& entry : entries())
    if (lists(entry.names, " ", plain(call))) return parse(entry.parameters, layout);
  return nullptr;
}

bool is_noise(std::string_view call) {
  return starts(call, "__hip") || call.find("Occupancy") != call.npos ||
         lists(kNoise, " ", plain(call));
}

bool returns_status(std::string_view call) { return !lists(kWithoutStatus, " ", call); }

}  // namespace gputap::rocm::catalog
