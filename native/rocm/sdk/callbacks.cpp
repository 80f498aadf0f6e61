// Receives the SDK's callbacks for calls and markers, on the program's threads.
#include <cxxabi.h>

#include <algorithm>

#include "rocm/calls.h"
#include "rocm/catalog.h"
#include "rocm/markers.h"
#include "rocm/sdk/library.h"
#include "rocm/sdk/services.h"

namespace gputap::rocm::sdk {
namespace {

constexpr size_t kMaxParameters = 16;

calls::Plans hip_plans, rccl_plans;

const char* parameters_of(const abi::Callback& callback) {
  return static_cast<const char*>(callback.payload) + sizeof(uint64_t);
}

template <class Value>
Value result_of(const abi::Callback& callback) {
  const auto* payload = static_cast<const char*>(callback.payload);
  const uint64_t size = *static_cast<const uint64_t*>(callback.payload);
  const bool is_hip = callback.kind == abi::kHipCalls;
  return *reinterpret_cast<const Value*>(payload + size -
                                         (is_hip ? abi::kHipResultSize : abi::kOtherResultSize));
}

struct ParameterQuery {
  std::vector<Field> fields;
  uintptr_t first = 0;
};

int on_parameter(abi::CallbackKind, int32_t, uint32_t index, const void* place,
                 int32_t indirections, const char* type, const char* name, const char* text,
                 int32_t, void* raw) {
  auto& query = *static_cast<ParameterQuery*>(raw);
  if (index == 0) query.first = uintptr_t(place);
  const uintptr_t offset = uintptr_t(place) - query.first;
  if (index >= kMaxParameters || offset > 1024) return 1;
  int status;
  const char* spelling = __cxxabiv1::__cxa_demangle(type, nullptr, nullptr, &status);
  if (!spelling) spelling = strdup(type);
  Field field = catalog::field_of_type(indirections ? "void*" : spelling);
  // Of the types that we do not know, a struct is written in braces. The others are enums.
  if (field.kind == Field::kOpaque && *text != '{') field = catalog::field_of_type("int");
  field.name = strdup(name);
  field.type = spelling;
  field.offset = offset;
  query.fields.push_back(field);
  return 0;
}

// Asks the SDK once for the parameters' offsets. Its formatted values are too slow to use.
const Field* query_fields(const abi::Callback& callback) {
  auto& query = *new ParameterQuery;
  api.iterate_callback_tracing_kind_operation_args(callback, on_parameter, 0, &query);
  query.fields.push_back({});
  return query.fields.data();
}

calls::Plan* plan_of(const abi::Callback& callback) {
  calls::Plans& plans = callback.kind == abi::kHipCalls ? hip_plans : rccl_plans;
  return plans.find(callback.operation, [&] {
    const char* name = operation_name(callback.kind, callback.operation);
    const Field* fields = catalog::fields_of(name, catalog::kPlain);
    return calls::make_plan(name, fields ? fields : query_fields(callback));
  });
}

void record_marker(const abi::Callback& callback) {
  const auto* const first = parameters_of(callback);
  const auto message = [&] { return *reinterpret_cast<const char* const*>(first); };
  const bool is_exit = callback.phase == abi::kExit;
  if (callback.kind == abi::kMarkers) {
    // The SDK numbers these as the older library does. A range has its id only once it has begun.
    const auto operation = abi::MarkerOperation(callback.operation);
    if (operation > abi::kStop || is_exit != (operation == abi::kStart)) return;
    if (operation == abi::kStop)
      return markers::record(operation, nullptr, *reinterpret_cast<const uint64_t*>(first));
    return markers::record(operation, operation == abi::kPop ? nullptr : message(),
                           is_exit ? result_of<uint64_t>(callback) : 0);
  }
  const char* name = is_exit ? nullptr : operation_name(callback.kind, callback.operation);
  const std::string_view call = name ? name : "";
  if (call == "roctxNameOsThread") host->name_thread(callback.thread, message());
  if (call == "roctxProfilerResume") host->request_capture(true);
  if (call == "roctxProfilerPause") host->request_capture(false);
}

}  // namespace

// Between a call's two callbacks `user_data` is twice its token, plus one if it is traced.
void on_call(abi::Callback callback, uint64_t* user_data, void*) {
  guarded([&] {
    if (callback.phase == abi::kExit) {
      const int32_t result = result_of<int32_t>(callback);
      if (*user_data)
        calls::leave(*plan_of(callback), parameters_of(callback), *user_data / 2, &result);
      return;
    }
    *user_data = 0;
    // A tool that joins a running SDK may never be told that HIP has started.
    if (callback.kind == abi::kHipCalls && !settings.sdk_has_calls.load(kRelaxed))
      settings.sdk_has_calls = true;
    calls::Plan* plan = join_recording() ? plan_of(callback) : nullptr;
    if (!plan || !calls::should_trace(*plan)) return;
    *user_data = 1;
    *user_data += 2 * calls::enter(*plan, parameters_of(callback), callback.correlation);
  });
}

void on_marker(abi::Callback callback, uint64_t*, void*) {
  guarded([&] { record_marker(callback); });
}

}  // namespace gputap::rocm::sdk
