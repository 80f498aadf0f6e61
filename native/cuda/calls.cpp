#include "cuda/calls.h"

#include <algorithm>

#include "backends/captures.h"
#include "cuda/activity.h"
#include "cuda/api_call_gate.h"
#include "cuda/code_objects.h"
#include "cuda/controller.h"
#include "cuda/correlation.h"
#include "cuda/hold.h"
#include "cuda/launching_threads.h"
#include "cuda/plans.h"
#include "cuda/subscriber.h"
#include "wire/records/gpu.h"

namespace gputap::cuda::calls {
namespace {

using life_cycle::Event;

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr uint32_t kDeepest = 4;

// What the callbacks read without the controller's lock, in one cache line.
struct alignas(64) Settings {
  std::atomic<uint32_t> subscription{0};
  std::atomic<bool> knows_captures{false}, has_graphs{false};
  // Only between a stop and the next start: just after cuptiSubscribe, ids can be stale.
  std::atomic<bool> is_stopped{false};
  std::atomic<bool> records_calls{false}, records_nested{false}, expects_work{false};
  std::atomic<bool> samples_name_launches{false}, sets_up_at_launch{false};
};

struct OpenCall {
  const Plan* plan;
  Token token;
  uint32_t correlation;
};

struct ThreadCalls {
  uint32_t subscription;  // an exit is missed if the subscription ends during the call
  uint32_t depth, runtime_calls;
  bool made_node, is_at_safe_point, skips_driver_calls;
  OpenCall calls[kDeepest];
};

thread_local ThreadCalls this_thread;
Settings settings;
std::atomic<uint64_t> graph_launch_count;

bool issues_work(const Plan& plan) {
  return plan.role == Plan::kLaunch || plan.role == Plan::kGraphLaunch;
}

bool submits(const Plan& plan) { return issues_work(plan) || plan.role == Plan::kTransfer; }

[[gnu::cold]] void see_graph() {
  settings.has_graphs.store(true, kRelaxed);
  activity::see_graph();
}

bool uses_graph(const Plan& plan) {
  return plan.role == Plan::kGraphLaunch || plan.role == Plan::kGraphInstantiate;
}

bool is_sampled(const Plan& plan) {
  return issues_work(plan) && settings.samples_name_launches.load(kRelaxed);
}

Token begin_record(Plan& plan, const CUpti_CallbackData& data) {
  struct {
    wire::Call call = wire::make<wire::Call>();
    uint64_t words[(wire::kMaxSpanSize - sizeof(wire::Call)) / 8];
  } record;
  wire::Call& call = record.call;
  call.header.size += read_inputs(plan, data.functionParams, call);
  if (plan.per_thread_stream_word >= 0 && !record.words[plan.per_thread_stream_word])
    record.words[plan.per_thread_stream_word] = uintptr_t(CU_STREAM_PER_THREAD);
  call.vendor_id = correlation::unique(data.correlationId);
  call.signature = signature_of(plan);
  if (plan.role == Plan::kLaunch) call.kernel = intern(data.symbolName);
  if (issues_work(plan) && settings.expects_work.load(kRelaxed)) call.flags = call.kExpectsWork;
  if (plan.role == Plan::kGraphLaunch) call.flags |= call.kLaunchesGraph;
  if (is_sampled(plan)) call.flags |= call.kOutlastsPause;
  return host->enter(&call);
}

[[gnu::cold]] void abandon_calls(ThreadCalls& thread) {
  host->lose("calls_without_exit", 1, "CUPTI reported no exit, so their ends are too late");
  for (uint32_t depth = std::min(thread.depth, kDeepest); depth--;)
    host->leave(thread.calls[depth].token);
  gate.leave(thread.calls[0].plan->role == Plan::kSynchronize, false);
  thread.depth = 0;
}

void on_enter(ThreadCalls& thread, Plan& plan, const CUpti_CallbackData& data) {
  // Runtime calls do not nest, so what is still open has lost its exit.
  if (plan.is_runtime && thread.depth) abandon_calls(thread);
  const uint32_t depth = thread.depth++;
  if (depth >= kDeepest) return;
  if (depth == 0) {
    thread.made_node = false;
    thread.skips_driver_calls =
        plan.is_runtime && plan.role == Plan::kLaunch && !settings.records_nested.load(kRelaxed);
    gate.enter(plan.role == Plan::kSynchronize);
  }
  if (uses_graph(plan)) see_graph();
  if (plan.role == Plan::kGraphLaunch && depth == 0) graph_launch_count.fetch_add(1, kRelaxed);
  if (settings.has_graphs.load(kRelaxed) && submits(plan)) launching_threads::note_launch();
  if (settings.is_stopped.load(kRelaxed) && submits(plan) &&
      !settings.samples_name_launches.load(kRelaxed))
    correlation::add_unrecorded(data.correlationId);
  // The driver calls inside a runtime call repeat it, unless GPU work will name one of them.
  const bool is_wanted = (depth == 0 && !plan.is_noise) || settings.records_nested.load(kRelaxed) ||
                         (submits(plan) && data.correlationId != thread.calls[0].correlation);
  const bool records = is_wanted && (settings.records_calls.load(kRelaxed) || is_sampled(plan));
  thread.calls[depth] = {&plan, records ? begin_record(plan, data) : 0, data.correlationId};
}

void end_record(const Plan& plan, const CUpti_CallbackData& data, Token token, int result,
                bool is_captured) {
  wire::Call* call = host->open_call(token);
  if (!call) return;
  call->result = result;
  if (plan.has_result) call->flags |= call->kHasResult;
  if (is_captured) call->flags |= call->kIsCaptured;
  if (is_captured || result || !settings.expects_work.load(kRelaxed))
    call->flags &= ~call->kExpectsWork;
  if (issues_work(plan) && settings.sets_up_at_launch.load(kRelaxed)) {
    settings.sets_up_at_launch = false;
    const Hold hold(call->start);
  }
  if (plan.has_outputs && !result) read_outputs(plan, data.functionParams, *call);
  host->leave(token);
}

[[gnu::cold]] void on_profiler_api(bool is_start) {
  const char* range = host->option("capture_range");
  if (!range || std::strcmp(range, "cudaProfilerApi") != 0) return;
  if (!is_start && !host->is_recording() && correlation::epoch)
    host->lose("capture_ranges_missed", 1, "cudaProfilerStart came while CUPTI was restarting");
  host->request_capture(is_start);
}

void on_exit(ThreadCalls& thread, const Plan& plan, const CUpti_CallbackData& data) {
  if (thread.depth > kDeepest) return void(--thread.depth);
  uint32_t depth = thread.depth;
  while (depth && thread.calls[depth - 1].plan != &plan) --depth;
  if (!depth--) return;  // It began before we came.
  const bool has_result = plan.has_result && data.functionReturnValue;
  const int result = has_result ? *static_cast<const int*>(data.functionReturnValue) : 0;
  const bool is_captured =
      depth ? thread.made_node
            : captures::follow(plan, data.functionParams, !result, thread.made_node);
  if (const Token token = thread.calls[depth].token)
    end_record(plan, data, token, result, is_captured);
  thread.depth = depth;
  // Activity may have been enabled since its entry.
  if (uses_graph(plan)) see_graph();
  if (depth) return;

  gate.leave(plan.role == Plan::kSynchronize, submits(plan));
  if (plan.role == Plan::kProfilerStart || plan.role == Plan::kProfilerStop)
    on_profiler_api(plan.role == Plan::kProfilerStart);
  // After a late attach, only work that really runs shows that this thread captures nothing.
  if (issues_work(plan) && !is_captured && !result && !settings.knows_captures.load(kRelaxed))
    settings.knows_captures = true;
  if (controller::safe_point_requested.load(kRelaxed) && !result && !captures::any() &&
      ((issues_work(plan) && settings.knows_captures) || plan.role == Plan::kSynchronize)) {
    thread.is_at_safe_point = true;
    controller::on_safe_point(data.context);
    thread.is_at_safe_point = false;
  }
}

void check_count(ThreadCalls& thread, CUpti_CallbackId id, bool is_enter) {
  if (is_enter) {
    ++thread.runtime_calls;
    if (subscriber::is_enabling_runtime_callbacks.load(kRelaxed)) subscriber::check_entry(id);
  } else if (thread.runtime_calls) {
    --thread.runtime_calls;
  } else {
    controller::observe(Event::kCallMiscounted);
  }
}

[[gnu::cold]] void on_graph_node(const CUpti_GraphData& data, bool is_clone) {
  ThreadCalls& thread = this_thread;
  see_graph();
  auto record = wire::make<wire::GraphNode>();
  if (is_clone) {
    cupti.GetGraphNodeId(data.originalNode, &record.original);
  } else {
    const Plan* plan = thread.depth ? thread.calls[0].plan : nullptr;
    if (!plan || (plan->role != Plan::kLaunch && plan->role != Plan::kTransfer)) return;
    thread.made_node = true;
    record.vendor_id = correlation::unique(thread.calls[0].correlation);
  }
  if (cupti.GetGraphNodeId(data.node, &record.node) == CUPTI_SUCCESS) host->emit(&record.header);
}

[[gnu::cold]] void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data) {
  const auto* module = static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
  const auto* graph = static_cast<const CUpti_GraphData*>(data.resourceDescriptor);
  switch (id) {
    case CUPTI_CBID_RESOURCE_CONTEXT_CREATED:
      settings.knows_captures = true;
      return;
    case CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING:
      return controller::on_context_end(data.context);
    case CUPTI_CBID_RESOURCE_MODULE_LOADED:
      return code_objects::add(data.context, *module, true);
    case CUPTI_CBID_RESOURCE_MODULE_PROFILED:
      return code_objects::add(data.context, *module, false);
    case CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING:
      controller::on_module_end();
      return code_objects::remove(*module);
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED:
      return on_graph_node(*graph, false);
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED:
      return on_graph_node(*graph, true);
  }
}

// Half of a launch's callbacks. Its own thread's state tells, so they cost no other cache line.
bool repeats_runtime_launch(const ThreadCalls& thread, const CUpti_CallbackData& driver_call) {
  return thread.depth == 1 && thread.skips_driver_calls &&
         driver_call.correlationId == thread.calls[0].correlation;
}

void on_api_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  ThreadCalls& thread = this_thread;
  if (const uint32_t current = settings.subscription.load(kRelaxed);
      thread.subscription != current) {
    thread = {current, 0, 0, false, false, false, {}};
    gate.add_thread();
  }
  if (thread.is_at_safe_point) return;  // The call is our own.
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && repeats_runtime_launch(thread, data)) return;
  const bool is_enter = data.callbackSite == CUPTI_API_ENTER;
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) check_count(thread, id, is_enter);
  Plan& plan = plan_of(domain, id);
  if (is_enter)
    on_enter(thread, plan, data);
  else
    on_exit(thread, plan, data);
}

[[gnu::cold]] void on_fatal_error(const CUpti_StateData& data) {
  controller::observe(Event::kFatalError);
  const char* message = data.notification.message;
  host->lose("cupti_failed", 1, message ? message : "it gave no reason");
}

std::string start(bool) {
  correlation::resume();
  settings.expects_work = host->option("kernels") != nullptr;
  settings.records_nested = host->option("all_calls") != nullptr;
  settings.records_calls = host->option("api") != nullptr;
  settings.is_stopped = false;
  return {};
}

void stop() {
  settings.is_stopped = true;
  settings.records_calls = false;
}

void reset() {
  settings.is_stopped = settings.records_calls = false;
  graph_launch_count = 0;
  correlation::after_finalize();
}

}  // namespace

const Collector kCollector = {start, stop, [] {}, reset};

void callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) try {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE)
    on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
  else if (domain == CUPTI_CB_DOMAIN_STATE)
    on_fatal_error(*static_cast<const CUpti_StateData*>(data));
  else
    on_api_call(domain, id, *static_cast<const CUpti_CallbackData*>(data));
} catch (const std::exception& error) {
  this_thread.is_at_safe_point = false;
  host->lose("failed_callbacks", 1, error.what());
}

void begin_subscription() {
  ++settings.subscription;
  gate.reset();
  settings.knows_captures = false;
  captures::forget();
}

void expect_no_work() { settings.expects_work = false; }

void record_sampled_launches(bool on) { settings.samples_name_launches = on; }

void blame_next_launch_on_sampling() { settings.sets_up_at_launch = true; }

uint64_t graph_launches() { return graph_launch_count; }

}  // namespace gputap::cuda::calls
