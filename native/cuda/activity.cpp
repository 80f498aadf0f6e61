#include "cuda/activity.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <vector>

#include "cuda/buffers.h"

namespace gputap::cuda::activity {
namespace {

constexpr int64_t kClockToleranceNs = 1'000'000'000;

struct Enabled {
  std::vector<CUpti_ActivityKind> kinds;
  uint32_t recording = 0;
  bool clock_is_ours = false;
};

std::atomic<uint64_t> started_ns;
std::atomic<bool> is_clock_given_up;

// A callback cannot be taken back, so for the next tool it plays CUPTI's own clock.
uint64_t timestamp() {
  if (!is_clock_given_up.load(std::memory_order_relaxed)) return host->now();
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

bool clock_is_ours() {
  uint64_t time = 0;
  cupti.GetTimestamp(&time);
  return std::abs(int64_t(time - host->now())) < kClockToleranceNs;
}

void take_buffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t size, size_t used) {
  CUptiResult ending = CUPTI_ERROR_MAX_LIMIT_REACHED;
  try {
    CUpti_Activity* record = nullptr;
    while (used && !(ending = cupti.ActivityGetNextRecord(buffer, used, &record)))
      translate(*record, started_ns);
  } catch (const std::exception& error) {
    host->lose("failed_callbacks", 1, error.what());
  }
  host->lose("gpu_buffers_cut", ending == CUPTI_ERROR_INVALID_KIND,
             "a record in them was incomplete, which hides those after it");
  if (size_t dropped = 0; cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) == 0)
    host->lose("gpu_records_dropped", dropped, "CUPTI had no buffer for them");
  buffers::take_back(buffer, size, used, ending == CUPTI_ERROR_MAX_LIMIT_REACHED);
}

std::vector<CUpti_ActivityKind> wanted_kinds() {
  std::vector<CUpti_ActivityKind> kinds;
  if (host->option("kernels") || host->option("pc_sampling"))
    kinds.push_back(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  if (host->option("copies"))
    kinds.insert(kinds.end(), {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                               CUPTI_ACTIVITY_KIND_MEMSET});
  if (host->option("allocations")) kinds.push_back(CUPTI_ACTIVITY_KIND_MEMORY2);
  if (wants_sync_records())
    kinds.insert(kinds.end(),
                 {CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, CUPTI_ACTIVITY_KIND_CUDA_EVENT});
  return kinds;
}

}  // namespace

// They make CUPTI intercept every call, muted or not, which doubles the cost of a PyTorch step.
bool wants_sync_records() {
  return host->option("api") && (host->option("sync_ids") || host->option("pc_sampling"));
}

std::string enable(bool is_late) {
  Enabled& enabled = forever<Enabled>();
  if (enabled.recording != host->recording_id()) {
    enabled.recording = host->recording_id();
    started_ns = host->now();
    is_clock_given_up = false;
    CUptiResult result = cupti.ActivityRegisterTimestampCallback(timestamp);
    if (result == CUPTI_SUCCESS)
      result = cupti.ActivityRegisterCallbacks(buffers::lend, take_buffer);
    if (result != CUPTI_SUCCESS) return "CUPTI refuses to trace: " + explain(result);
    // They would add GPU work to every event record.
    if (cupti.ActivityEnableCudaEventDeviceTimestamps)
      cupti.ActivityEnableCudaEventDeviceTimestamps(0);
    enabled.clock_is_ours = clock_is_ours();
  }
  for (const auto kind :
       {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONTEXT, CUPTI_ACTIVITY_KIND_STREAM})
    if ((is_late ? cupti.ActivityEnableAndDump : cupti.ActivityEnable)(kind) == CUPTI_SUCCESS)
      enabled.kinds.push_back(kind);
  for (const CUpti_ActivityKind kind : wanted_kinds()) {
    const CUptiResult result = cupti.ActivityEnable(kind);
    if (result == CUPTI_SUCCESS) {
      enabled.kinds.push_back(kind);
    } else if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      disable();
      return "CUPTI refuses to trace kernels: " + explain(result);
    } else {
      host->lose("gpu_record_kinds_refused", 1, explain(result).c_str());
    }
  }
  return {};
}

void disable() {
  Enabled& enabled = forever<Enabled>();
  // They are the other tool's now.
  if (!is_displaced())
    for (const CUpti_ActivityKind kind : enabled.kinds) cupti.ActivityDisable(kind);
  enabled.kinds.clear();
}

void flush() {
  if (!is_displaced()) cupti.ActivityFlushAll(0);
  buffers::count_flush();
}

void flush_all() {
  const buffers::Recall recall;
  if (!is_displaced()) cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

void give_up_clock() {
  is_clock_given_up = true;
  forever<Enabled>().recording = 0;
}

bool has_work_in_flight() { return buffers::are_any_out() && !is_displaced(); }

// CUPTI tells nobody when its callbacks are replaced, but such tools bring their own clock too.
bool is_displaced() { return forever<Enabled>().clock_is_ours && !clock_is_ours(); }

}  // namespace gputap::cuda::activity
