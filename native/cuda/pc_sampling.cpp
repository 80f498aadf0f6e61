#include "cuda/pc_sampling.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "cuda/calls.h"
#include "cuda/correlation.h"
#include "cuda/counter_check.h"
#include "cuda/subscriber.h"
#include "cuda/timing.h"
#include "wire/records/code.h"

namespace gputap::cuda::pc_sampling {
namespace {

constexpr size_t kPcsAtOnce = 2048;
// What is left when sampling stops must fit at once.
constexpr size_t kPcsAtEnd = 32768;
constexpr size_t kHardwareBufferBytes = 64 << 20;
// Every 2^17 cycles, each multiprocessor gives a sample: some 13,000 a second.
constexpr uint32_t kDefaultPeriod = 17, kShortestPeriod = 5, kLongestPeriod = 31;
constexpr int kMostRounds = 4096;

class PcBuffer {
 public:
  PcBuffer(size_t count, size_t reasons)
      : pcs_(count), stalls_(new CUpti_PCSamplingStallReason[count * reasons]) {
    for (size_t i = 0; i < count; ++i) {
      pcs_[i].size = sizeof pcs_[i];
      pcs_[i].stallReason = &stalls_[i * reasons];
    }
    data.size = sizeof data;
    data.collectNumPcs = count;
    data.pPcData = pcs_.data();
  }

  CUpti_PCSamplingData data{};

 private:
  std::vector<CUpti_PCSamplingPCData> pcs_;
  std::unique_ptr<CUpti_PCSamplingStallReason[]> stalls_;  // pages are touched only if used
};

struct Sampled {
  uint32_t device = 0;
  std::map<uint32_t, std::string> stalls;  // by index; only those that add up to the samples
  std::unique_ptr<PcBuffer> configured, fetched;
};

struct State {
  std::map<CUcontext, Sampled> contexts;
  std::set<CUcontext> refused;
  bool is_wanted = false;
  bool names_launches = false;
  // Only a program that was busy at a late start runs on during the counter check. Any other
  // thread is held for it, since its next few kernels may be all that there is to sample.
  uint64_t waits_for_check_after = 0;
};

std::atomic<bool> awaits_first_safe_point;

enum class Attempt { kNotYet, kChecking, kMade };
std::atomic<Attempt> first_attempt;

bool wants_dispatches() {
  const char* mode = host->option("pc_sampling_mode");
  return mode && std::string_view(mode) == "per-dispatch";
}

void send(const Sampled& sampled, const CUpti_PCSamplingData& data) {
  host->lose(
      "pc_samples_without_pc", data.nonUsrKernelsTotalSamples,
      "CUPTI gives none in graphs instantiated before sampling began, or in its own kernels");
  host->lose("pc_samples_dropped", data.droppedSamples, "the GPU sampled faster than it was read");
  host->lose("pc_sampling_overflows", data.hardwareBufferFull,
             "samples of unknown number are lost");
  auto sample = wire::make<wire::PcSample>();
  sample.time = host->now();
  sample.flags = sample.kTimeIsWhenRead;
  sample.device = sampled.device;
  for (size_t i = 0; i < std::min(data.totalNumPcs, data.collectNumPcs); ++i) {
    const CUpti_PCSamplingPCData& pc = data.pPcData[i];
    sample.code_object = pc.cubinCrc;
    sample.offset = pc.pcOffset;
    sample.vendor_id = correlation::unique(pc.correlationId);
    sample.function = intern(pc.functionName ? pc.functionName : "(unknown)");
    for (size_t j = 0; j < pc.stallReasonCount; ++j) {
      const auto stall = sampled.stalls.find(pc.stallReason[j].pcSamplingStallReasonIndex);
      if (stall == sampled.stalls.end() || !(sample.samples = pc.stallReason[j].samples)) continue;
      sample.stall = intern(stall->second.c_str());
      host->emit(&sample.header);
    }
  }
}

void drain(CUcontext context, Sampled& sampled) {
  CUpti_PCSamplingData& data = sampled.fetched->data;
  CUpti_PCSamplingGetDataParams get{CUpti_PCSamplingGetDataParamsSize, nullptr, context, &data};
  for (int round = 0; round < kMostRounds; ++round) {
    data.totalNumPcs = data.remainingNumPcs = data.droppedSamples = data.totalSamples = 0;
    data.nonUsrKernelsTotalSamples = data.hardwareBufferFull = 0;
    const CUptiResult result = cupti.PCSamplingGetData(&get);
    // An overflow comes as "out of memory".
    if (result != CUPTI_SUCCESS && !data.hardwareBufferFull)
      return host->lose("pc_sampling_failed_reads", 1, explain(result).c_str());
    send(sampled, data);
    if (!data.remainingNumPcs && !sampled.configured->data.totalNumPcs) return;
    if (!data.totalNumPcs) return;
  }
}

CUptiResult read_stall_reasons(CUcontext context, Sampled& sampled,
                               std::vector<uint32_t>& indices) {
  size_t count = 0;
  CUpti_PCSamplingGetNumStallReasonsParams how_many{CUpti_PCSamplingGetNumStallReasonsParamsSize,
                                                    nullptr, context, &count};
  if (const CUptiResult result = cupti.PCSamplingGetNumStallReasons(&how_many)) return result;
  indices.resize(count);
  std::vector<char> text(count * CUPTI_STALL_REASON_STRING_SIZE);
  std::vector<char*> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = &text[i * CUPTI_STALL_REASON_STRING_SIZE];
  CUpti_PCSamplingGetStallReasonsParams which{CUpti_PCSamplingGetStallReasonsParamsSize,
                                              nullptr,
                                              context,
                                              count,
                                              indices.data(),
                                              names.data()};
  if (const CUptiResult result = cupti.PCSamplingGetStallReasons(&which)) return result;
  // A "not issued" count is a part of the reason of the same name.
  for (size_t i = 0; i < count; ++i)
    if (std::strstr(names[i], "_stalled_") && !std::strstr(names[i], "_not_issued"))
      sampled.stalls[indices[i]] = names[i];
  return count ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_SUPPORTED;
}

uint32_t sampling_period() {
  const char* interval = host->option("pc_sampling_interval");
  if (!interval) return kDefaultPeriod;
  const uint32_t exponent = 63 - __builtin_clzll(std::strtoull(interval, nullptr, 10) | 1);
  return std::clamp(exponent, kShortestPeriod, kLongestPeriod);
}

CUptiResult configure(CUcontext context, Sampled& sampled) try {
  std::vector<uint32_t> reasons;
  if (const CUptiResult result = read_stall_reasons(context, sampled, reasons)) return result;
  sampled.configured = std::make_unique<PcBuffer>(kPcsAtEnd, reasons.size());
  sampled.fetched = std::make_unique<PcBuffer>(kPcsAtOnce, reasons.size());
  cupti.GetDeviceId(context, &sampled.device);

  std::vector<CUpti_PCSamplingConfigurationInfo> settings;
  const auto add = [&](CUpti_PCSamplingConfigurationAttributeType type) -> auto& {
    settings.emplace_back().attributeType = type;
    return settings.back().attributeData;
  };
#define GPUTAP_SET(name) add(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##name)
  GPUTAP_SET(COLLECTION_MODE).collectionModeData.collectionMode =
      wants_dispatches() ? CUPTI_PC_SAMPLING_COLLECTION_MODE_KERNEL_SERIALIZED
                         : CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS;
  GPUTAP_SET(SAMPLING_PERIOD).samplingPeriodData.samplingPeriod = sampling_period();
  GPUTAP_SET(STALL_REASON).stallReasonData = {reasons.size(), reasons.data()};
  GPUTAP_SET(HARDWARE_BUFFER_SIZE).hardwareBufferSizeData.hardwareBufferSize = kHardwareBufferBytes;
  GPUTAP_SET(SAMPLING_DATA_BUFFER).samplingDataBufferData.samplingDataBuffer =
      &sampled.configured->data;
  CUpti_PCSamplingConfigurationInfoParams all{CUpti_PCSamplingConfigurationInfoParamsSize, nullptr,
                                              context, settings.size(), settings.data()};
  return cupti.PCSamplingSetConfigurationAttribute(&all);
} catch (const std::exception&) {
  return CUPTI_ERROR_OUT_OF_MEMORY;  // so that sampling, which is on by now, is turned off
}

void turn_off(CUcontext context) {
  CUpti_PCSamplingDisableParams off{CUpti_PCSamplingDisableParamsSize, nullptr, context};
  cupti.PCSamplingDisable(&off);
}

void refuse(CUcontext context, const std::string& cause) {
  forever<State>().refused.insert(context);
  host->lose("pc_sampling_refused", 1, cause.c_str());
  first_attempt = Attempt::kMade;
}

bool samples_device_of(CUcontext context) {
  uint32_t device = 0;
  cupti.GetDeviceId(context, &device);
  const auto& contexts = forever<State>().contexts;
  return std::any_of(contexts.begin(), contexts.end(),
                     [&](const auto& entry) { return entry.second.device == device; });
}

std::string start(bool is_late) {
  State& state = forever<State>();
  state.is_wanted = host->option("pc_sampling");
  state.names_launches = wants_dispatches() && host->option("api");
  const bool may_be_busy = is_late && !host->option("capture_range");
  state.waits_for_check_after = may_be_busy ? host->now() + timing::kFirstSafePoint : 0;
  state.refused.clear();
  first_attempt = state.is_wanted && may_be_busy ? Attempt::kNotYet : Attempt::kMade;
  awaits_first_safe_point = state.is_wanted && !may_be_busy;
  counter_check::forget_request();
  subscriber::enable_module_loads(state.is_wanted);
  return {};
}

void flush() {
  for (auto& [context, sampled] : forever<State>().contexts) drain(context, sampled);
}

void reset() {
  // CUPTI may still write to the buffers of a context that was never disabled.
  auto& contexts = forever<State>().contexts;
  for (auto& [context, sampled] : contexts) static_cast<void>(sampled.configured.release());
  contexts.clear();
  calls::record_sampled_launches(false);
}

}  // namespace

// Sampling stops at the next safe point, not at `stop`.
const Collector kCollector = {start, [] {}, flush, reset};

bool is_wanted() { return forever<State>().is_wanted; }

void wait_for_first_attempt() {
  wait_until([] { return first_attempt != Attempt::kNotYet; }, timing::kFirstSafePoint);
  wait_until([] { return first_attempt != Attempt::kChecking; }, timing::kFirstCounterCheck);
}

bool take_first_safe_point() {
  return awaits_first_safe_point && awaits_first_safe_point.exchange(false);
}

bool may_enable(CUcontext context) {
  const State& state = forever<State>();
  if (!context || state.refused.count(context)) return false;
  if (state.contexts.count(context)) {
    first_attempt = Attempt::kMade;
    return false;
  }
  if (!cupti.PCSamplingEnable || !is_cupti_12_8_update_1_or_later()) {
    refuse(context, "it needs the CUPTI of CUDA 12.8 Update 1 or later");
    return false;
  }
  if (samples_device_of(context)) {
    refuse(context, "another of the program's contexts has this GPU's counters");
    return false;
  }
  const bool waits = first_attempt.exchange(Attempt::kChecking) != Attempt::kChecking &&
                     host->now() > state.waits_for_check_after;
  const std::optional<std::string> refusal = counter_check::poll(context, waits);
  if (refusal && !refusal->empty()) refuse(context, *refusal);
  return refusal && refusal->empty();
}

void enable(CUcontext context) {
  State& state = forever<State>();
  subscriber::enable_module_profiled(true);
  CUpti_PCSamplingEnableParams on{CUpti_PCSamplingEnableParamsSize, nullptr, context};
  CUptiResult result = cupti.PCSamplingEnable(&on);
  Sampled sampled;
  if (result == CUPTI_SUCCESS && (result = configure(context, sampled))) turn_off(context);
  if (result == CUPTI_SUCCESS) {
    state.contexts[context] = std::move(sampled);
    calls::record_sampled_launches(state.names_launches);
    calls::blame_next_launch_on_sampling();
    first_attempt = Attempt::kMade;
    return;
  }
  if (result == CUPTI_ERROR_OUT_OF_MEMORY) return refuse(context, "no memory for its buffers");
  refuse(context,
         result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES
             ? "no permission: run the program as root or with CAP_SYS_ADMIN, or load the driver "
               "with NVreg_RestrictProfilingToAdminUsers=0"
             : explain(result) + ": virtual GPUs, MIG and other users of the counters prevent it");
}

void disable(CUcontext context) {
  State& state = forever<State>();
  state.refused.erase(context);
  auto entry = state.contexts.extract(context);
  if (!entry) return;
  drain(context, entry.mapped());
  // What is left goes to the configured buffer.
  CUpti_PCSamplingData& rest = entry.mapped().configured->data;
  rest.nonUsrKernelsTotalSamples = rest.droppedSamples = rest.hardwareBufferFull = 0;
  turn_off(context);
  send(entry.mapped(), rest);
  host->lose("pc_sampling_overflows", rest.remainingNumPcs != 0, "the last samples did not fit");
  if (!is_on()) calls::record_sampled_launches(false);
}

void disable_all() {
  while (is_on()) disable(forever<State>().contexts.begin()->first);
}

bool is_on() { return !forever<State>().contexts.empty(); }

void disable_module_callbacks() {
  subscriber::enable_module_loads(false);
  subscriber::enable_module_profiled(false);
}

}  // namespace gputap::cuda::pc_sampling
