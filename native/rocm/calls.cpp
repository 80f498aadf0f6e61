#include "rocm/calls.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "backends/captures.h"
#include "rocm/catalog.h"
#include "rocm/correlation.h"
#include "rocm/devices.h"
#include "rocm/hsa.h"
#include "rocm/streams.h"
#include "wire/records/gpu.h"

namespace gputap::rocm::calls {

thread_local ThreadCalls this_thread;

namespace {

constexpr Field kNoFields[] = {{}};
constexpr size_t kMaxWords = (wire::kMaxSpanSize - sizeof(wire::Call)) / 8;

struct KernelNames : std::unordered_map<uint64_t, wire::TextId> {};
using NameFunction = const char* (*)(uint64_t function, void* stream);
std::atomic<NameFunction> name_by_address, name_by_handle;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

// hipExtModuleLaunchKernel is a LaunchKernel.
std::string_view stem_of(std::string_view name) {
  for (const std::string_view prefix : {"hip", "Ext", "Hcc", "Drv", "Module"})
    if (starts(name, prefix)) name.remove_prefix(prefix.size());
  return name.substr(0, name.rfind("_spt"));
}

Plan::Effect effect_of(std::string_view stem) {
  if (starts(stem, "StreamCreate")) return Plan::kCreatesStream;
  if (stem == "StreamDestroy") return Plan::kDestroysStream;
  if (stem == "DeviceReset" || stem == "CtxDestroy") return Plan::kResetsDevice;
  return contains(stem, "Unload") ? Plan::kUnloadsCode : Plan::kNone;
}

const Field* field_named(const Plan& plan, std::initializer_list<std::string_view> names) {
  for (const Field* field = plan.fields; field->name; ++field)
    if (std::find(names.begin(), names.end(), field->name) != names.end()) return field;
  return nullptr;
}

template <class Value>
void read(const Field* field, const void* parameters, Value& value) {
  if (const char* place = field ? place_of(*field, parameters) : nullptr)
    std::memcpy(&value, place, sizeof value);
}

bool is_launch(const Plan& plan) {
  return plan.role == Plan::kLaunch || plan.role == Plan::kGraphLaunch;
}

wire::TextId kernel_name(const Plan& plan, const void* parameters) {
  const uint64_t function = read_handle(plan.function, parameters);
  const NameFunction get_name = plan.launches_by_address ? name_by_address : name_by_handle;
  if (!function || !get_name) return 0;
  const auto look_up = [&](KernelNames& names) { return names[function]; };
  if (const wire::TextId known = with_table<KernelNames>(look_up)) return known;
  // HIP dereferences a handle unchecked, as the launch itself would if there were a GPU.
  if (!plan.launches_by_address && !devices::any()) return 0;
  const wire::TextId name = intern(get_name(function, nullptr));
  return with_table<KernelNames>([&](KernelNames& names) { return names[function] = name; });
}

// Neither the call nor HIP's report says where a copy goes that has no kind, or joins two GPUs.
void find_ends(correlation::Work& work) {
  work.source_node = hsa::node_of_memory(work.source_address);
  work.target_node = hsa::node_of_memory(work.target_address);
  if (work.direction || !work.source_node || !work.target_node) return;
  const bool to_host = work.target_node == hsa::kHostNode;
  if (work.source_node == hsa::kHostNode)
    work.direction = to_host ? wire::Copy::kHostToHost : wire::Copy::kHostToDevice;
  else
    work.direction = to_host ? wire::Copy::kDeviceToHost : wire::Copy::kDeviceToDevice;
}

void describe_transfer(const Plan& plan, const void* parameters, correlation::Work& work) {
  uint32_t kind = ~0U;
  read(plan.copy_kind, parameters, kind);
  work.direction = kind < wire::Copy::kDeviceToDevice ? kind + 1 : plan.direction;
  uint64_t rows = 1;
  read(plan.rows, parameters, rows);
  read(plan.bytes, parameters, work.bytes);
  work.bytes *= rows;
  work.source_address = read_handle(plan.source, parameters);
  work.target_address = read_handle(plan.target, parameters);
  const bool may_join_gpus =
      work.direction == wire::Copy::kDeviceToDevice && devices::are_several();
  if (work.source_address && (!work.direction || may_join_gpus)) find_ends(work);
  // HIP's threads copy between host buffers themselves. The SDK's copies are counted one by one.
  const bool uses_gpu = work.direction != wire::Copy::kHostToHost && (!plan.bytes || work.bytes);
  work.expects_copy = uses_gpu && settings.copies.load(kRelaxed) &&
                      !settings.sdk_has_work.load(kRelaxed) && devices::any();
}

correlation::Work work_of(const Plan& plan, const void* parameters) {
  correlation::Work work{};
  work.recording = host->recording_id();
  const uint64_t handle = read_handle(plan.stream, parameters);
  work.stream = streams::number(!handle && plan.is_per_thread ? streams::kPerThreadHandle : handle);
  read(plan.grid, parameters, work.grid);
  read(plan.block, parameters, work.block);
  read(plan.shared_bytes, parameters, work.shared_bytes);
  work.grid_counts_items = plan.grid_counts_items;
  work.kernel = kernel_name(plan, parameters);
  if (plan.role == Plan::kTransfer) describe_transfer(plan, parameters, work);
  return work;
}

// With no return value, an output is known only if the call changed it.
void read_changed_outputs(const CallPlan& plan, const void* parameters, wire::Call& call) {
  auto* const words = reinterpret_cast<uint64_t*>(&call + 1);
  uint64_t before[kMaxWords];
  std::memcpy(before, words, std::min<size_t>(call.header.size - sizeof call, sizeof before));
  read_outputs(plan, parameters, call);
  int at = 0;
  for (const Field* field = plan.fields; field->name; at += words_of(*field++))
    if (field->place == Field::kOutput && words[at] == before[at])
      call.unknown_arguments |= 1U << (field - plan.fields);
}

void apply_effect(const Plan& plan, const void* parameters) {
  if (plan.effect == Plan::kCreatesStream) {
    uint32_t flags = 0;
    int32_t priority = 0;
    read(plan.flags, parameters, flags);
    read(plan.priority, parameters, priority);
    streams::created(read_handle(plan.stream, parameters), flags, priority);
  }
  if (plan.effect == Plan::kDestroysStream)
    streams::destroyed(read_handle(plan.stream, parameters));
  if (plan.effect == Plan::kUnloadsCode)
    with_table<KernelNames>([](KernelNames& names) { names.clear(); });
}

}  // namespace

Plan* make_plan(std::string_view name, const Field* fields) {
  auto* plan = new Plan{};
  plan->name = name;
  plan->is_rccl = !starts(name, "hip") && !starts(name, "__hip");
  plan->category = plan->is_rccl ? "RCCL_API" : "HIP_RUNTIME_API";
  plan->results = plan->is_rccl ? catalog::kRcclResults : catalog::kHipResults;
  plan->has_result = catalog::returns_status(name);
  plan->is_noise = catalog::is_noise(name);
  set_fields(*plan, fields ? fields : kNoFields);
  if (plan->is_rccl) return plan;

  const std::string_view stem = stem_of(name);
  plan->role = role_of(stem);
  plan->is_per_thread = contains(name, "_spt");
  plan->effect = effect_of(stem);
  plan->flags = field_named(*plan, {"flags"});
  plan->priority = field_named(*plan, {"priority"});
  if (plan->role == Plan::kTransfer) {
    plan->copy_kind = field_named(*plan, {"kind"});
    if (contains(name, "HtoD")) plan->direction = wire::Copy::kHostToDevice;
    if (contains(name, "DtoH")) plan->direction = wire::Copy::kDeviceToHost;
    if (contains(name, "DtoD") || contains(name, "Peer"))
      plan->direction = wire::Copy::kDeviceToDevice;
    plan->source = field_named(*plan, {"src"});
    plan->target = field_named(*plan, {"dst", "dest"});
    plan->bytes = field_named(*plan, {"sizeBytes", "width"});
    plan->rows = field_named(*plan, {"height"});
  }
  if (plan->role == Plan::kLaunch) {
    plan->function = field_named(*plan, {"function_address", "f", "fPtr", "hostFunction"});
    plan->launches_by_address = !contains(name, "Module") && !contains(name, "Drv");
    plan->grid = field_named(*plan, {"numBlocks", "gridDim", "gridDimX", "globalWorkSizeX"});
    plan->block = field_named(*plan, {"dimBlocks", "blockDim", "blockDimX", "localWorkSizeX"});
    plan->shared_bytes = field_named(*plan, {"sharedMemBytes"});
    plan->grid_counts_items = field_named(*plan, {"globalWorkSizeX"});
  }
  return plan;
}

bool should_trace(const Plan& plan) {
  ThreadCalls& thread = this_thread;
  const bool is_profiler_control =
      plan.role == Plan::kProfilerStart || plan.role == Plan::kProfilerStop;
  if (thread.is_in_hip || (plan.is_noise && !settings.all_calls.load(kRelaxed)) ||
      !(settings.is_running.load(kRelaxed) || is_profiler_control))
    return false;
  if (plan.is_rccl) {
    ++thread.rccl_depth;
    return true;
  }
  thread.is_in_hip = true;
  if (is_launch(plan) || plan.role == Plan::kTransfer)
    thread.correlation_id = correlation::new_id();
  return true;
}

Token enter(Plan& plan, const void* parameters, uint64_t vendor_id) {
  struct {
    wire::Call call = wire::make<wire::Call>();
    uint64_t words[kMaxWords];
  } record;
  wire::Call& call = record.call;
  call.vendor_id = vendor_id;
  if (const uint64_t correlation_id = this_thread.correlation_id) {
    correlation::Work work = work_of(plan, parameters);
    work.vendor_id = vendor_id;
    const bool is_outstanding =
        is_launch(plan) && settings.kernels.load(kRelaxed) && devices::any();
    correlation::put(correlation_id, work, is_outstanding);
    call.kernel = work.kernel;
    if (is_outstanding) call.flags |= call.kExpectsWork;
    if (work.expects_copy) call.flags |= call.kExpectsCopy;
  }
  if (!settings.calls.load(kRelaxed)) return 0;
  call.header.size += read_inputs(plan, parameters, call);
  if (plan.has_outputs && !settings.sdk_has_calls.load(kRelaxed)) {
    const uint32_t unknown = call.unknown_arguments;
    read_outputs(plan, parameters, call);
    call.unknown_arguments = unknown;
  }
  call.signature = signature_of(plan);
  const Token token = host->enter(&call);
  // Work is credited to the outermost call, but its stream order comes from the HIP call.
  if (wire::Call* open = this_thread.rccl_depth ? host->open_call(token) : nullptr)
    open->parent = plan.is_rccl ? open->parent : 0;
  return token;
}

void leave(const Plan& plan, const void* parameters, Token token, const int32_t* result) {
  ThreadCalls& thread = this_thread;
  const uint64_t correlation_id = std::exchange(thread.correlation_id, 0);
  thread.is_in_hip = false;
  if (plan.is_rccl) --thread.rccl_depth;
  const bool has_failed = result && plan.has_result && *result;
  const bool is_captured = !plan.is_rccl && captures::follow(plan, parameters, !has_failed, false);
  if (has_failed || is_captured) correlation::complete(correlation_id);

  if (wire::Call* call = host->open_call(token)) {
    if (result && plan.has_result) {
      call->result = *result;
      call->flags |= call->kHasResult;
    }
    if (is_captured) call->flags |= call->kIsCaptured;
    if (has_failed || is_captured) call->flags &= ~(call->kExpectsWork | call->kExpectsCopy);
    if (plan.has_outputs && !has_failed) {
      if (result)
        read_outputs(plan, parameters, *call);
      else
        read_changed_outputs(plan, parameters, *call);
    }
    host->leave(token);
  }
  if (!has_failed) apply_effect(plan, parameters);
  if (plan.role == Plan::kProfilerStart || plan.role == Plan::kProfilerStop)
    host->request_capture(plan.role == Plan::kProfilerStart);
}

void find_kernel_names(void* hip) {
  name_by_address = reinterpret_cast<NameFunction>(dlsym(hip, "hipKernelNameRefByPtr"));
  name_by_handle = reinterpret_cast<NameFunction>(dlsym(hip, "hipKernelNameRef"));
}

}  // namespace gputap::rocm::calls
