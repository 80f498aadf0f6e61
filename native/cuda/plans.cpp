#include "cuda/plans.h"

#include <algorithm>

namespace gputap::cuda {
namespace {

constexpr Field kNoFields[] = {{}};
constexpr size_t kLongestText = 4096;

// They only read the host's state, and frameworks call them around every operation.
constexpr std::string_view kNoise[] = {"cuCtxGetCurrent",
                                       "cuCtxGetDevice",
                                       "cuCtxGetApiVersion",
                                       "cuCtxGetId",
                                       "cuCtxPopCurrent",
                                       "cuCtxPushCurrent",
                                       "cuCtxSetCurrent",
                                       "cuDeviceGet",
                                       "cuDeviceGetAttribute",
                                       "cuDeviceGetCount",
                                       "cuDevicePrimaryCtxGetState",
                                       "cuDriverGetVersion",
                                       "cuFuncGetAttribute",
                                       "cuGetErrorName",
                                       "cuGetErrorString",
                                       "cuGetExportTable",
                                       "cuGetProcAddress",
                                       "cuKernelGetAttribute",
                                       "cuKernelGetFunction",
                                       "cuKernelGetName",
                                       "cuLibraryGetKernel",
                                       "cuModuleGetLoadingMode",
                                       "cuPointerGetAttribute",
                                       "cuPointerGetAttributes",
                                       "cuStreamGetCaptureInfo",
                                       "cuStreamGetCtx",
                                       "cuStreamIsCapturing",
                                       "cuTensorMapEncodeTiled",
                                       "cuThreadExchangeStreamCaptureMode",
                                       "cudaCreateChannelDesc",
                                       "cudaDeviceGetAttribute",
                                       "cudaDriverGetVersion",
                                       "cudaFuncGetAttributes",
                                       "cudaGetDevice",
                                       "cudaGetDeviceCount",
                                       "cudaGetDriverEntryPoint",
                                       "cudaGetDriverEntryPointByVersion",
                                       "cudaGetErrorName",
                                       "cudaGetErrorString",
                                       "cudaGetFuncBySymbol",
                                       "cudaGetKernel",
                                       "cudaGetLastError",
                                       "cudaPeekAtLastError",
                                       "cudaPointerGetAttributes",
                                       "cudaPopCallConfiguration",
                                       "cudaPushCallConfiguration",
                                       "cudaSetDevice",
                                       "cudaStreamGetCaptureInfo",
                                       "cudaStreamGetPriority",
                                       "cudaStreamIsCapturing",
                                       "cudaThreadExchangeStreamCaptureMode"};

std::atomic<Plan*> plans[2][kMostCallbackIds];

bool starts(std::string_view text, std::string_view prefix) { return text.rfind(prefix, 0) == 0; }

Plan::Role role_of(std::string_view name) {
  name.remove_prefix(std::min<size_t>(starts(name, "cuda") ? 4 : 2, name.size()));
  if (starts(name, "Launch")) return starts(name, "LaunchHost") ? Plan::kOther : Plan::kLaunch;
  if (starts(name, "Memcpy") || starts(name, "Memset")) return Plan::kTransfer;
  if (name.find("Synchronize") != name.npos) return Plan::kSynchronize;
  if (name == "GraphLaunch") return Plan::kGraphLaunch;
  if (starts(name, "GraphInstantiate") || name == "GraphUpload") return Plan::kGraphInstantiate;
  if (starts(name, "StreamBeginCapture")) return Plan::kBeginCapture;
  if (name == "StreamEndCapture") return Plan::kEndCapture;
  if (starts(name, "EventRecord")) return Plan::kEventRecord;
  if (name == "StreamWaitEvent") return Plan::kStreamWait;
  if (name == "ProfilerStart") return Plan::kProfilerStart;
  return name == "ProfilerStop" ? Plan::kProfilerStop : Plan::kOther;
}

const Field* fields_of(std::string_view name) {
  const bool is_13 = cupti.version >= kCupti13_0;
  for (const CallTable* table : {is_13 ? &kCalls13 : &kCalls12, is_13 ? &kCalls12 : &kCalls13})
    for (const CallInfo* call = table->calls; call->name; ++call)
      if (name == call->name) return call->fields;
  return kNoFields;
}

Plan* make_plan(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  const char* versioned = nullptr;
  cupti.GetCallbackName(domain, id, &versioned);
  auto* plan = new Plan{};
  plan->name = versioned ? plain_name(versioned) : "(CUDA call " + std::to_string(id) + ")";
  plan->role = role_of(plan->name);
  plan->is_runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  plan->has_result = !starts(plan->name, "cudaGetError") && plan->name != "cudaCreateChannelDesc";
  plan->results = plan->is_runtime ? kCalls13.runtime_results : kCalls13.driver_results;
  plan->fields = fields_of(versioned ? versioned : "");
  for (const Field* field = plan->fields; field->name; ++field) {
    const std::string_view name = field->name;
    if (name == "stream" || name == "hStream") plan->stream = field;
    if (name == "event" || name == "hEvent") plan->event = field;
    plan->has_outputs |= field->place == Field::kOutput;
  }
  return plan;
}

std::string enum_template(const EnumValue* values) {
  std::string text;
  for (; values && values->name; ++values)
    text += std::to_string(values->value) + '\t' + values->name + '\n';
  return "%e" + std::to_string(host->intern(text.data(), text.size())) + ';';
}

std::string template_of(const Field& field) {
  switch (field.kind) {
    case Field::kSigned:
      return "%d";
    case Field::kUnsigned:
      return "%u";
    case Field::kPointer:
      return "%p";
    case Field::kFloat:
      return "%f";
    case Field::kEnum:
      return enum_template(field.values);
    case Field::kDim3:
      return "{x=%u, y=%u, z=%u}";
    case Field::kText:
      return "%s";
    default:
      return "{...}";
  }
}

int words_of(const Field& field) {
  return field.kind == Field::kOpaque ? 0 : field.kind == Field::kDim3 ? 3 : 1;
}

template <class Value>
Value load(const char* place) {
  Value value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

uint64_t read_word(const Field& field, const char* place) {
  if (field.kind == Field::kFloat) {
    const double value = field.size == 4 ? load<float>(place) : load<double>(place);
    return load<uint64_t>(reinterpret_cast<const char*>(&value));
  }
  if (field.kind == Field::kText) {
    const char* text = load<const char*>(place);
    return text ? host->intern(text, strnlen(text, kLongestText)) : 0;
  }
  const bool is_signed = field.kind == Field::kSigned || field.kind == Field::kEnum;
  switch (field.size) {
    case 8:
      return load<uint64_t>(place);
    case 4:
      return is_signed ? int64_t{load<int32_t>(place)} : load<uint32_t>(place);
    case 2:
      return is_signed ? int64_t{load<int16_t>(place)} : load<uint16_t>(place);
    default:
      return is_signed ? int64_t{load<int8_t>(place)} : load<uint8_t>(place);
  }
}

// Null if it lies behind a null pointer.
const char* place_of(const Field& field, const void* parameters) {
  if (!parameters) return nullptr;
  const char* place = static_cast<const char*>(parameters) + field.offset;
  if (field.place == Field::kInParameters) return place;
  place = load<const char*>(place);
  return place ? place + field.member_offset : nullptr;
}

void read_field(const Field& field, const char* place, uint64_t* words) {
  if (field.kind == Field::kDim3)
    for (int axis = 0; axis < 3; ++axis) words[axis] = load<uint32_t>(place + 4 * axis);
  else if (field.kind != Field::kOpaque)
    words[0] = read_word(field, place);
}

}  // namespace

std::string_view plain_name(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  for (size_t cut; (cut = name.rfind('_')) != name.npos; name = name.substr(0, cut)) {
    const std::string_view suffix = name.substr(cut + 1);
    const bool is_version =
        starts(suffix, "v") && suffix.find_first_not_of("0123456789", 1) == suffix.npos;
    if (!is_version && suffix != "ptsz" && suffix != "ptds") break;
  }
  return name;
}

bool is_noise(std::string_view plain) {
  return starts(plain, "cudaOccupancy") || starts(plain, "cuOccupancy") ||
         starts(plain, "cudaRegister") || starts(plain, "cudaUnregister") ||
         std::find(std::begin(kNoise), std::end(kNoise), plain) != std::end(kNoise);
}

Plan& plan_of(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (id >= kMostCallbackIds) id = 0;
  std::atomic<Plan*>& slot = plans[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id];
  Plan* plan = slot.load(std::memory_order_acquire);
  if (plan) return *plan;
  Plan* made = make_plan(domain, id);
  if (slot.compare_exchange_strong(plan, made)) return *made;
  delete made;
  return *plan;
}

wire::TextId signature_of(Plan& plan) {
  const uint64_t recording = host->recording_id(), known = plan.signature.load();
  if (known >> 32 == recording && wire::TextId(known)) return wire::TextId(known);
  std::string text = plan.is_runtime ? "CUDA_RUNTIME_API\n" : "CUDA_DRIVER_API\n";
  text += plan.name + '\n' + enum_template(plan.results) + '\n';
  for (const Field* field = plan.fields; field->name; ++field)
    text += std::string(field->name) + '\t' + field->type + '\t' + template_of(*field) + '\n';
  const wire::TextId id = host->intern(text.data(), text.size());
  plan.signature = recording << 32 | id;
  return id;
}

uint32_t read_inputs(const Plan& plan, const void* parameters, wire::Call& call) {
  auto* const first = reinterpret_cast<uint64_t*>(&call + 1);
  uint64_t* words = first;
  for (const Field* field = plan.fields; field->name; words += words_of(*field++)) {
    if (const char* place =
            field->place == Field::kOutput ? nullptr : place_of(*field, parameters)) {
      read_field(*field, place, words);
    } else {
      std::fill_n(words, words_of(*field), 0);
      call.unknown_arguments |= 1U << (field - plan.fields);
    }
  }
  return (words - first) * sizeof *words;
}

void read_outputs(const Plan& plan, const void* parameters, wire::Call& call) {
  auto* words = reinterpret_cast<uint64_t*>(&call + 1);
  for (const Field* field = plan.fields; field->name; words += words_of(*field++)) {
    const char* place = field->place == Field::kOutput ? place_of(*field, parameters) : nullptr;
    if (!place) continue;
    read_field(*field, place, words);
    call.unknown_arguments &= ~(1U << (field - plan.fields));
  }
}

uint64_t read_handle(const Field* field, const void* parameters) {
  const char* place = field ? place_of(*field, parameters) : nullptr;
  return place ? load<uint64_t>(place) : 0;
}

}  // namespace gputap::cuda
