#include "rocm/sdk/pc_sampling.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "rocm/devices.h"
#include "rocm/sdk/library.h"
#include "rocm/sdk/services.h"
#include "wire/records/code.h"

namespace gputap::rocm::sdk::pc_sampling {
namespace {

constexpr const char* kMethods[] = {"", "stochastic", "host_trap"};
constexpr const char* kUnits[] = {"", "instructions", "cycles", "time"};
constexpr uint64_t kDefaultCycles = 1 << 20, kDefaultMicroseconds = 10'000;

// Zero is no preference.
struct Request {
  int32_t method = 0, unit = 0;
  uint64_t interval = 0;
};

// Fixed once the SDK has started.
struct State {
  bool was_requested = false;
  Request request;
  std::vector<std::string> descriptions, refusals;
};

State& state() { return forever<State>(); }
std::atomic<bool> has_gpu;

const char* setting(std::string name, bool from_options) {
  if (from_options) return host->option(name.c_str());
  std::transform(name.begin(), name.end(), name.begin(), ::toupper);
  return secure_getenv(("ROCP_GPUTAP_" + name).c_str());
}

template <size_t kCount>
int32_t index_of(const char* name, const char* const (&names)[kCount]) {
  for (size_t i = 1; name && i < kCount; ++i)
    if (std::strcmp(name, names[i]) == 0) return i;
  return 0;
}

Request read_request(bool from_options) {
  const char* interval = setting("pc_sampling_interval", from_options);
  return {index_of(setting("pc_sampling_method", from_options), kMethods),
          index_of(setting("pc_sampling_unit", from_options), kUnits),
          interval ? std::strtoull(interval, nullptr, 10) : 0};
}

wire::TextId stall_of(const abi::StochasticSample& sample) {
  constexpr uint32_t kIssued = abi::StochasticSample::kReason + 1;
  // Only the thread that receives buffers comes here.
  static uint32_t recording;
  static wire::TextId names[kIssued + 1];
  if (recording != host->recording_id()) std::fill_n(names, kIssued + 1, 0);
  recording = host->recording_id();
  const uint32_t reason =
      sample.issue & sample.kIssued ? kIssued : sample.snapshot & sample.kReason;
  if (names[reason]) return names[reason];
  const auto get_name = api.get_pc_sampling_instruction_not_issued_reason_name;
  const char* name = nullptr;
  if (reason == kIssued)
    name = "issued";
  else if (get_name)
    name = get_name(reason);
  names[reason] = intern(name ? name : ("reason_" + std::to_string(reason)).c_str());
  return names[reason];
}

template <class SdkRecord>
void send(const void* payload, uint32_t device) {
  const auto* record = checked_record<SdkRecord>(payload);
  if (!record) return;
  auto sample = wire::make<wire::PcSample>();
  sample.code_object = record->code_object;
  sample.offset = record->offset;
  sample.time = record->time;
  sample.vendor_id = record->correlation;
  // The hook's kernels do not have the SDK's numbers, and are found by their launch.
  sample.dispatch_id = settings.sdk_has_work.load(kRelaxed) ? record->dispatch : 0;
  sample.exec_mask = record->exec_mask;
  sample.device = device;
  sample.samples = 1;
  if constexpr (std::is_same_v<SdkRecord, abi::StochasticSample>) sample.stall = stall_of(*record);
  host->emit(&sample.header);
}

void receive(const abi::RecordHeader& record, uint32_t device) {
  if (record.category != abi::kSampling) return;
  if (record.kind == abi::kHostTrapSample) return send<abi::HostTrapSample>(record.payload, device);
  if (record.kind == abi::kStochasticSample)
    return send<abi::StochasticSample>(record.payload, device);
  host->lose("pc_samples_invalid", 1, "the GPU marked them so, or their kind is new to gputap");
}

std::string why(abi::Status status) {
  if (status == abi::kOldDriver) return "its driver is too old for it";
  if (status == abi::kNotAvailable)
    return "it offers no such sampling, or another process or a debugger uses it";
  return "rocprofiler-sdk refused (" + explain(status) + ')';
}

// Stochastic samples are exact and carry stall reasons, so they come first.
abi::Status choose(abi::Id agent, const Request& request, abi::SamplingConfiguration& chosen) {
  std::vector<abi::SamplingConfiguration> configurations;
  const auto collect = [](const abi::SamplingConfiguration* first, size_t count, void* raw) {
    const char* next = reinterpret_cast<const char*>(first);
    for (; count-- && checked_record<abi::SamplingConfiguration>(next); next += first->size)
      static_cast<std::vector<abi::SamplingConfiguration>*>(raw)->push_back(
          *reinterpret_cast<const abi::SamplingConfiguration*>(next));
    return abi::kSuccess;
  };
  if (const abi::Status status =
          api.query_pc_sampling_agent_configurations(agent, collect, &configurations))
    return status;
  for (const abi::Method method : {abi::kStochastic, abi::kHostTrap})
    for (const abi::SamplingConfiguration& configuration : configurations)
      if (configuration.method == method && (!request.method || request.method == method) &&
          (!request.unit || request.unit == configuration.unit) &&
          configuration.unit >= abi::kInstructions && configuration.unit <= abi::kTime) {
        chosen = configuration;
        return abi::kSuccess;
      }
  return abi::kNotAvailable;
}

uint64_t interval_for(const abi::SamplingConfiguration& configuration, uint64_t wanted) {
  if (!wanted) wanted = configuration.unit == abi::kTime ? kDefaultMicroseconds : kDefaultCycles;
  if (configuration.flags & abi::kPowerOfTwo)
    wanted = uint64_t{1} << (63 - __builtin_clzll(wanted));
  return std::max(configuration.min_interval, std::min(wanted, configuration.max_interval));
}

void configure_gpu(abi::Id context, uint32_t device, abi::Id agent) {
  const std::string gpu = "GPU " + std::to_string(device);
  abi::Id buffer = 0;
  abi::Status status = abi::kNotAvailable;
  // All processes share one configuration for a GPU. If another has just set it, only that one is
  // available.
  for (int tries = 0; tries < 3 && status == abi::kNotAvailable; ++tries) {
    abi::SamplingConfiguration configuration{};
    if ((status = choose(agent, state().request, configuration))) break;
    const uint64_t interval = interval_for(configuration, state().request.interval);
    if (!buffer) buffer = make_buffer(context, receive, device);
    status = api.configure_pc_sampling_service(context, agent, configuration.method,
                                               configuration.unit, interval, buffer, 0);
    if (status) continue;
    state().descriptions.push_back(
        gpu + " is sampled by the " + kMethods[configuration.method] + " method every " +
        std::to_string(interval) + ' ' +
        (configuration.unit == abi::kTime ? "microseconds" : kUnits[configuration.unit]));
    has_gpu = true;
    return;
  }
  state().refusals.push_back(gpu + " cannot be sampled: " + why(status));
}

}  // namespace

bool is_requested(bool is_recorded) {
  const char* value = setting("pc_sampling", is_recorded);
  state().request = read_request(is_recorded);
  state().was_requested = value && std::strcmp(value, "1") == 0;
  return state().was_requested;
}

bool configure(abi::Id context) {
  if (!api.configure_pc_sampling_service || !api.query_pc_sampling_agent_configurations) {
    state().refusals.push_back("this rocprofiler-sdk has no PC sampling");
    return false;
  }
  // To ask for samples is to accept that they are a beta feature.
  setenv("ROCPROFILER_PC_SAMPLING_BETA_ENABLED", "1", 0);
  const std::vector<devices::Gpu> gpus = devices::all();
  // A hidden GPU may be another job's, and all processes share its setting.
  for (uint32_t device = 0; device < gpus.size(); ++device)
    if (!gpus[device].is_hidden) configure_gpu(context, device, gpus[device].agent);
  if (std::all_of(gpus.begin(), gpus.end(), [](const auto& gpu) { return gpu.is_hidden; }))
    state().refusals.push_back("the program sees no AMD GPU");
  return has_gpu;
}

void refuse(const char* reason) { state().refusals.push_back(reason); }

bool is_configured() { return has_gpu; }

std::string conflict() {
  const std::string fixed = "rocprofiler-sdk allows set-up only once, and this process was set up ";
  if (!state().was_requested)
    return fixed +
           "without PC sampling; leave out --pc-sampling, or restart it with "
           "`ROCP_GPUTAP_PC_SAMPLING=1 gputap run --standby`";
  const Request now = read_request(true);
  const Request& first = state().request;
  if ((now.method && now.method != first.method) || (now.unit && now.unit != first.unit) ||
      (now.interval && now.interval != first.interval))
    return fixed + "with other settings for PC sampling; give only --pc-sampling";
  return {};
}

void describe() {
  for (const std::string& text : state().descriptions) host->note("pc_sampling", text.c_str());
  for (const std::string& text : state().refusals)
    host->lose("pc_sampling_refused", 1, text.c_str());
}

}  // namespace gputap::rocm::sdk::pc_sampling
