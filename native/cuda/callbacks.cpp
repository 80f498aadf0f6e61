#include "cuda/callbacks.h"

#include <algorithm>

#include "backends/captures.h"
#include "cuda/code_objects.h"
#include "cuda/hold.h"
#include "cuda/plans.h"
#include "cuda/traffic.h"
#include "wire/records/gpu.h"

namespace gputap::cuda::callbacks {

Settings settings;

namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr uint32_t kDeepest = 4;
constexpr useconds_t kCallbackGraceUs = 5000;

struct OpenCall {
  const Plan* plan;
  Token token;
  uint32_t correlation;
};

struct ThreadCalls {
  uint32_t subscription;  // an exit is missed if the subscription ends during the call
  uint32_t depth, runtime_calls;
  bool made_node;
  OpenCall calls[kDeepest];
};

thread_local ThreadCalls this_thread;
CUpti_SubscriberHandle subscriber;
std::atomic<uint32_t> subscription;
std::atomic<bool> knows_captures;

bool issues_work(const Plan& plan) {
  return plan.role == Plan::kLaunch || plan.role == Plan::kGraphLaunch;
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
  call.vendor_id = data.correlationId;
  call.signature = signature_of(plan);
  if (plan.role == Plan::kLaunch) call.kernel = intern(data.symbolName);
  if (issues_work(plan) && settings.expects_work.load(kRelaxed)) call.flags = call.kExpectsWork;
  if (is_sampled(plan)) call.flags |= call.kOutlastsPause;
  return host->enter(&call);
}

[[gnu::cold]] void abandon_calls(ThreadCalls& thread) {
  host->lose("calls_without_exit", 1, "CUPTI reported no exit, so their ends are too late");
  for (uint32_t depth = std::min(thread.depth, kDeepest); depth--;)
    host->leave(thread.calls[depth].token);
  traffic.leave(thread.calls[0].plan->role == Plan::kSynchronize);
  thread.depth = 0;
}

void on_enter(ThreadCalls& thread, Plan& plan, const CUpti_CallbackData& data) {
  // Runtime calls do not nest, so what is still open has lost its exit.
  if (plan.is_runtime && thread.depth) abandon_calls(thread);
  const uint32_t depth = thread.depth++;
  if (depth >= kDeepest) return;
  if (depth == 0) {
    thread.made_node = false;
    traffic.enter(plan.role == Plan::kSynchronize);
  }
  if (plan.role == Plan::kGraphLaunch || plan.role == Plan::kGraphInstantiate)
    settings.saw_graph = true;
  // The driver calls inside a runtime call repeat it, unless GPU work will name one of them.
  const bool is_wanted = depth == 0 || settings.records_nested.load(kRelaxed) ||
                         ((issues_work(plan) || plan.role == Plan::kTransfer) &&
                          data.correlationId != thread.calls[0].correlation);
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
  if (depth) return;

  traffic.leave(plan.role == Plan::kSynchronize);
  if (plan.role == Plan::kProfilerStart || plan.role == Plan::kProfilerStop)
    host->request_capture(plan.role == Plan::kProfilerStart);
  // After a late attach, only work that really runs shows that this thread captures nothing.
  if (issues_work(plan) && !is_captured && !result && !knows_captures.load(kRelaxed))
    knows_captures = true;
  if (settings.has_errand.load(kRelaxed) && !result && !captures::any() &&
      ((issues_work(plan) && knows_captures) || plan.role == Plan::kSynchronize))
    on_safe_point(data.context);
}

void check_count(ThreadCalls& thread, CUpti_CallbackId id, bool is_enter) {
  if (is_enter) {
    ++thread.runtime_calls;
    if (reporting::is_turning_on.load(kRelaxed)) reporting::check_start(id);
  } else if (thread.runtime_calls) {
    --thread.runtime_calls;
  } else {
    reporting::may_be_miscounted = true;
  }
}

void on_graph_node(const CUpti_GraphData& data, bool is_clone) {
  ThreadCalls& thread = this_thread;
  settings.saw_graph = true;
  auto record = wire::make<wire::GraphNode>();
  if (is_clone) {
    cupti.GetGraphNodeId(data.originalNode, &record.original);
  } else {
    const Plan* plan = thread.depth ? thread.calls[0].plan : nullptr;
    if (!plan || (plan->role != Plan::kLaunch && plan->role != Plan::kTransfer)) return;
    thread.made_node = true;
    record.vendor_id = thread.calls[0].correlation;
  }
  if (cupti.GetGraphNodeId(data.node, &record.node) == CUPTI_SUCCESS) host->emit(&record.header);
}

[[gnu::cold]] void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data) {
  const auto* module = static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
  const auto* graph = static_cast<const CUpti_GraphData*>(data.resourceDescriptor);
  switch (id) {
    case CUPTI_CBID_RESOURCE_CONTEXT_CREATED:
      knows_captures = true;
      return;
    case CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING:
      return on_context_end(data.context);
    case CUPTI_CBID_RESOURCE_MODULE_LOADED:
      return code_objects::add(data.context, *module, true);
    case CUPTI_CBID_RESOURCE_MODULE_PROFILED:
      return code_objects::add(data.context, *module, false);
    case CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING:
      on_module_end();
      return code_objects::remove(*module);
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED:
      return on_graph_node(*graph, false);
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED:
      return on_graph_node(*graph, true);
  }
}

void dispatch(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* raw) try {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE)
    return on_resource(id, *static_cast<const CUpti_ResourceData*>(raw));
  if (domain == CUPTI_CB_DOMAIN_STATE)
    return on_fatal_error(static_cast<const CUpti_StateData*>(raw)->notification.message);
  ThreadCalls& thread = this_thread;
  if (const uint32_t current = subscription.load(kRelaxed); thread.subscription != current) {
    thread = {current, 0, 0, false, {}};
    traffic.add_thread();
  }
  const auto& data = *static_cast<const CUpti_CallbackData*>(raw);
  const bool is_enter = data.callbackSite == CUPTI_API_ENTER;
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) check_count(thread, id, is_enter);
  Plan& plan = plan_of(domain, id);
  if (plan.is_noise && !settings.records_nested.load(kRelaxed))
    traffic.pass();
  else if (is_enter)
    on_enter(thread, plan, data);
  else
    on_exit(thread, plan, data);
} catch (const std::exception& error) {
  host->lose("failed_callbacks", 1, error.what());
}

}  // namespace

std::string subscribe() {
  if (subscriber) return {};
  ++subscription;
  traffic.reset();
  knows_captures = false;
  captures::forget();
  char holder[128] = "";
  // The size as of 13.0, which later releases take too.
  CUpti_SubscriberParams names{offsetof(CUpti_SubscriberParams, allowMultipleSubscribers),
                               "gputap",
                               holder,
                               sizeof holder - 1,
                               0,
                               {}};
  CUpti_SubscriberHandle made = nullptr;
  const CUptiResult result = cupti.Subscribe_v2
                                 ? cupti.Subscribe_v2(&made, dispatch, nullptr, &names)
                                 : cupti.Subscribe(&made, dispatch, nullptr);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
    return "another CUPTI client holds it (" +
           std::string(*holder ? holder : "such as Nsight, cuda-gdb or a framework's profiler") +
           "). torch.profiler keeps it after use, unless the program has TEARDOWN_CUPTI=1";
  if (result == CUPTI_ERROR_NOT_INITIALIZED)
    return "CUPTI does not start (" + explain(result) + "); it may be newer than the driver";
  if (result != CUPTI_SUCCESS) return "CUPTI refuses a subscriber: " + explain(result);
  subscriber = made;
  return {};
}

void choose(reporting::Choice calls) {
  reporting::turn_on(subscriber, calls);
  for (const CUpti_CallbackId id :
       {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED})
    cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
}

void follow_loads(bool on) {
  for (const CUpti_CallbackId id :
       {CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING})
    cupti.EnableCallback(on, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
}

void follow_launched_modules(bool on) {
  cupti.EnableCallback(on, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                       CUPTI_CBID_RESOURCE_MODULE_PROFILED);
}

void mute() { cupti.EnableAllDomains(0, subscriber); }

void unsubscribe() {
  if (!subscriber) return;
  reporting::turn_off_noise(subscriber);
  // CUPTI frees the subscriber at once, even under a thread that is about to call it.
  mute();
  usleep(kCallbackGraceUs);
  cupti.Unsubscribe(subscriber);
  forget_subscription();
}

void forget_subscription() {
  subscriber = nullptr;
  reporting::forget();
}

bool is_subscribed() { return subscriber; }

}  // namespace gputap::cuda::callbacks
