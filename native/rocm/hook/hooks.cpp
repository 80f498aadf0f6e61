#include "rocm/hook/hooks.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "rocm/calls.h"
#include "rocm/catalog.h"
#include "rocm/correlation.h"
#include "rocm/hook/slot.h"
#include "rocm/hook/stream_flush.h"
#include "rocm/hsa.h"
#include "rocm/libraries.h"
#include "rocm/markers.h"
#include "rocm/sdk/start.h"

namespace gputap::rocm::hook {
namespace {

constexpr int kWanted = 0, kUnwanted = 1;
// More than the parameters of any call in the catalog, apart from the copies that HIP makes room
// for.
constexpr size_t kArgumentBytes = 256;

int on_hip(uint32_t domain, uint32_t operation, void* data);
int on_marker(uint32_t domain, uint32_t operation, void* data);

// Under the tables' lock.
struct Hook {
  abi::Tracer ours;
  bool is_bound = false, is_unknown = false, may_be_taken = false;
  void (*set)(abi::Tracer) = nullptr;
  std::atomic<abi::Tracer>* slot = nullptr;

  void install() {
    abi::Tracer none = nullptr;
    if (slot) slot->compare_exchange_strong(none, ours);
    // If it cannot be read, it is set once and never again, since another tool may have replaced
    // it.
    if (!slot && set && !may_be_taken) std::exchange(set, nullptr)(ours);
  }

  void uninstall() {
    if (abi::Tracer held = ours; slot) slot->compare_exchange_strong(held, nullptr);
  }

  bool is_taken() const {
    const abi::Tracer holder = slot ? slot->load() : nullptr;
    return slot ? holder && holder != ours : may_be_taken;
  }
};

Hook hip{on_hip}, roctx{on_marker};
std::atomic<const char* (*)(uint32_t)> name_of_call;
calls::Plans plans;

// Where HookedCall keeps its functions depends on the largest argument of any call. That has been
// the device properties of 6.0 since then; to guess at another major release could crash it.
constexpr int kOldestHip = 6, kNewestHip = 7;

// Zero before HIP 6. A library with no version in its name is taken for the oldest.
int major_version_of(void* library) {
  const void* function = dlsym(library, "hipGetDevicePropertiesR0600");
  if (!function) return 0;
  const std::string name = name_of_library_with(function);
  const char* version = std::strstr(name.c_str(), ".so.");
  return version ? std::max(std::atoi(version + 4), kOldestHip) : kOldestHip;
}

// After a fork, or once the collector has died, nothing else would uninstall the hooks.
void uninstall_unless_recorded() {
  std::lock_guard lock(tables_mutex());
  if (host->recording_id()) return;
  hip.uninstall();
  roctx.uninstall();
}

calls::Plan* plan_of(uint32_t operation) {
  return plans.find(operation, [&] {
    const std::string_view reported = name_of_call.load()(operation);
    const std::string name =
        reported == "unknown" ? "hipCall" + std::to_string(operation) : std::string(reported);
    return calls::make_plan(name, catalog::fields_of(name, catalog::kHooked));
  });
}

void enter_stream(uint32_t operation, abi::HookedCall* call) {
  const calls::Plan& plan = *plan_of(operation);
  if (stream_flush::must_follow(plan))
    guarded([&] { stream_flush::enter(plan, call->arguments, call->correlation); });
}

void leave_stream(uint32_t operation, abi::HookedCall*) {
  const calls::Plan& plan = *plan_of(operation);
  if (stream_flush::must_follow(plan)) guarded([&] { stream_flush::leave(plan); });
}

void enter_traced(uint32_t operation, abi::HookedCall* call) {
  guarded(
      [&] { call->ours = calls::enter(*plan_of(operation), call->arguments, call->correlation); });
  enter_stream(operation, call);
}

void leave_traced(uint32_t operation, abi::HookedCall* call) {
  leave_stream(operation, call);
  guarded([&] { calls::leave(*plan_of(operation), call->arguments, call->ours, nullptr); });
}

// If the SDK has the calls, it has reported this one already. Then only its work is the hook's.
bool on_call(uint32_t operation, abi::HookedCall& call) {
  call.on_enter = call.on_exit = nullptr;
  const bool has_calls = !settings.sdk_has_calls.load(kRelaxed);
  const bool is_nested = stream_flush::is_inside() || (has_calls && calls::this_thread.is_in_hip);
  if (is_nested || (!has_calls && settings.sdk_has_work.load(kRelaxed))) return false;
  if (has_calls && !join_recording()) {
    uninstall_unless_recorded();
    return false;
  }
  const calls::Plan* plan = plan_of(operation);
  if (!plan) return false;
  // The calls of HIP's compiler can come before any runtime has started the SDK.
  if (has_calls && !plan->is_noise) note_limitations();
  const bool is_traced = has_calls && calls::should_trace(*plan);
  call.correlation = calls::this_thread.correlation_id;
  const bool may_meet_flush = call.correlation || stream_flush::has_unreported_work();
  if (!is_traced && !(may_meet_flush && stream_flush::must_follow(*plan))) return false;
  std::memset(call.arguments, 0, kArgumentBytes);
  call.ours = 0;
  call.on_enter = is_traced ? enter_traced : enter_stream;
  call.on_exit = is_traced ? leave_traced : leave_stream;
  return true;
}

bool on_work(uint32_t operation, const void* data) {
  if (settings.sdk_has_work.load(kRelaxed) && settings.sdk_has_calls.load(kRelaxed)) return false;
  const bool is_running = settings.is_running.load(kRelaxed);
  const bool kernels = settings.kernels.load(kRelaxed), copies = settings.copies.load(kRelaxed);
  const bool is_kernel = operation == abi::kKernelWork;
  const bool is_chosen = is_kernel ? kernels : operation == abi::kCopyWork && copies;
  // Null asks whether to time the work. Newer releases pass 1 to say that a record will follow.
  if (is_chosen && uintptr_t(data) > 1) {
    const auto& work = *static_cast<const abi::HookedWork*>(data);
    if (is_running || work.correlation) send_work(operation, work);
  }
  // From 6.2 on, HIP asks about kernels again as any work ends, and drops the record if we decline.
  const bool awaits_work = correlation::is_any_outstanding() || stream_flush::has_unreported_work();
  if (is_kernel) return (kernels || copies) && (is_running || awaits_work);
  // A call that was recorded just before a pause still needs its copy.
  return is_chosen && (is_running || calls::this_thread.correlation_id);
}

int on_hip(uint32_t domain, uint32_t operation, void* data) {
  bool is_wanted = false;
  guarded([&] {
    if (domain == abi::kCallDomain)
      is_wanted = on_call(operation, *static_cast<abi::HookedCall*>(data));
    if (domain == abi::kWorkDomain) is_wanted = on_work(operation, data);
  });
  return is_wanted ? kWanted : kUnwanted;
}

// Markers need no thread of ours, so this does not join the recording.
int on_marker(uint32_t domain, uint32_t operation, void* data) {
  if (domain != abi::kMarkerDomain || !data) return kUnwanted;
  const auto& marker = *static_cast<const abi::HookedMarker*>(data);
  guarded([&] {
    markers::record(abi::MarkerOperation(operation), marker.message, marker.range);
    if (!host->recording_id()) uninstall_unless_recorded();
  });
  return kWanted;
}

}  // namespace

void bind(const std::string& path) {
  const bool is_hip = path.find("libamdhip64", path.rfind('/') + 1) != path.npos;
  Hook& hook = is_hip ? hip : roctx;
  if (std::lock_guard lock(tables_mutex()); hook.is_bound) return;
  // It stays open, since we keep addresses in it.
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return;
  void* set = dlsym(library, is_hip ? "hipRegisterTracerCallback" : "roctxRegisterTracerCallback");
  if (is_hip) {
    calls::find_kernel_names(library);
    name_of_call = reinterpret_cast<const char* (*)(uint32_t)>(dlsym(library, "hipApiName"));
    const int version = major_version_of(library);
    if (!name_of_call || version < kOldestHip || version > kNewestHip) set = nullptr;
    stream_flush::bind(library, version);
    hsa::bind_loaded();
  }
  const bool has_roctracer = !loaded("libroctracer64").empty();
  std::lock_guard lock(tables_mutex());
  hook = {hook.ours,
          true,
          !set,
          has_roctracer,
          reinterpret_cast<void (*)(abi::Tracer)>(set),
          set ? slot_written_by(set) : nullptr};
}

void bind_loaded() {
  hsa::bind_loaded();
  for (const char* name : {"libamdhip64", "libroctx64"})
    for (const std::string& path : loaded(name)) bind(path);
}

void install() {
  std::lock_guard lock(tables_mutex());
  // The hook is left free for other tools.
  if (settings.sdk_has_calls && settings.sdk_has_work)
    hip.uninstall();
  else
    hip.install();
  roctx.install();
}

void uninstall() {
  std::lock_guard lock(tables_mutex());
  hip.uninstall();
  roctx.uninstall();
}

bool has_hip() {
  std::lock_guard lock(tables_mutex());
  return hip.is_bound;
}

bool is_hip_unknown() {
  std::lock_guard lock(tables_mutex());
  return hip.is_unknown;
}

std::string unavailable_reason() {
  std::lock_guard lock(tables_mutex());
  if (hip.is_unknown) return "gputap can read the tracer hook only of HIP 6 and 7";
  if (hip.is_taken())
    return "another tool, such as torch.profiler or rocprof, holds HIP's tracer hook";
  return {};
}

void check_for_other_tools() {
  static Once for_hip, for_markers;
  std::lock_guard lock(tables_mutex());
  if (hip.is_taken() && !(settings.sdk_has_calls && settings.sdk_has_work) && for_hip.is_first())
    host->lose("gpu_records_taken", 1,
               "another tool in the program, such as torch.profiler, took HIP's tracer hook. It is "
               "left undisturbed, and what it saw is missing here");
  if (roctx.is_taken() && host->option("markers") && for_markers.is_first())
    host->lose("markers_taken", 1, "another tool in the program holds ROCTx's hook");
}

void note_limitations() {
  static Once once;
  if (!once.is_first()) return;
  const std::string cause = sdk::why_not_started();
  host->note("rocm", ("recorded through HIP's tracer hook, since " + cause +
                      ". It shows no results of calls, allocations, RCCL calls or PC samples")
                         .c_str());
  if (settings.samples)
    host->lose("pc_sampling_refused", 1, ("it needs rocprofiler-sdk, and " + cause).c_str());
}

}  // namespace gputap::rocm::hook
