#include "cuda/plans.h"

#include <algorithm>

namespace gputap::cuda {
namespace {

constexpr Field kNoFields[] = {{}};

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
                                       "cudaStreamGetCaptureInfo",
                                       "cudaStreamGetPriority",
                                       "cudaStreamIsCapturing",
                                       "cudaThreadExchangeStreamCaptureMode"};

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
  const size_t prefix = starts(plan->name, "cuda") ? 4 : 2;
  plan->role = role_of(std::string_view(plan->name).substr(std::min(prefix, plan->name.size())));
  plan->is_runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  plan->is_noise = is_noise(plan->name);
  plan->category = plan->is_runtime ? "CUDA_RUNTIME_API" : "CUDA_DRIVER_API";
  plan->has_result = !starts(plan->name, "cudaGetError") && plan->name != "cudaCreateChannelDesc";
  plan->results = plan->is_runtime ? kCalls13.runtime_results : kCalls13.driver_results;
  set_fields(*plan, fields_of(versioned ? versioned : ""));
  if (plan->stream && std::string_view(versioned).find("_ptsz") != std::string_view::npos) {
    plan->per_thread_stream_word = 0;
    for (const Field* field = plan->fields; field != plan->stream; ++field)
      plan->per_thread_stream_word += words_of(*field);
  }
  return plan;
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

Plan& add_plan(std::atomic<Plan*>& slot, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  Plan *plan = nullptr, *made = make_plan(domain, id);
  if (slot.compare_exchange_strong(plan, made)) return *made;
  delete made;
  return *plan;
}

}  // namespace gputap::cuda
