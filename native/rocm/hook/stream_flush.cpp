#include "rocm/hook/stream_flush.h"

#include <unordered_map>
#include <utility>

#include "rocm/correlation.h"
#include "rocm/streams.h"
#include "wire/records/process.h"

namespace gputap::rocm::hook::stream_flush {
namespace {

constexpr uint64_t kMs = kSecond / 1000, kPoll = kMs / 50;
// A stream that is still in use will end its batch soon enough.
constexpr uint64_t kQuietStream = 1000 * kMs;
// From a synchronization to HIP's last report, which may come on another thread.
constexpr uint64_t kReportDelay = 100 * kMs;
// How long a call waits for a flush of its stream. A flush takes microseconds, unless the stream
// shares a busy hardware queue; to destroy the stream would wait for that queue as well.
constexpr uint64_t kCallWait = 50 * kMs, kDestroyWait = 10'000 * kMs, kNoticeableWait = 2 * kMs;

constexpr int kSuccess = 0, kRelaxedCaptureMode = 2;
// Before HIP 7, a query of hipStreamLegacy can crash, and one of the null stream makes that stream
// wait for all others.
constexpr int kFirstWithLegacyQuery = 7;

struct Hip {
  int (*query)(uint64_t stream);
  int (*synchronize)(uint64_t stream);
  int (*is_capturing)(uint64_t stream, int* status);
  int (*exchange_capture_mode)(int* mode);
  int (*device_of)(uint64_t stream);
  int (*set_device)(int device);
  bool has_legacy_query;
};

struct Stream {
  uint64_t handle;
  int device;  // of a default stream
  uint32_t open_calls;
  uint64_t last_call_time;
  // Correlation ids. No report will come for any up to `settled`.
  uint64_t issued, settled, synchronized;
  uint64_t synchronized_time;
  bool wants_query;

  bool is_unreported() const { return issued > settled && !correlation::is_reported(issued); }
};

struct Streams : std::unordered_map<uint64_t, Stream> {
  uint32_t open_resets = 0;
};

struct ThreadState {
  bool is_inside;
  uint64_t key;
};

thread_local ThreadState this_thread;
std::atomic<const Hip*> hip;
std::atomic<uint64_t> flushed_key;
std::atomic<bool> has_unreported;

// Keeps our own calls out of the recording.
class OwnCalls {
 public:
  OwnCalls()
      : was_inside_(std::exchange(this_thread.is_inside, true)),
        was_in_hip_(std::exchange(calls::this_thread.is_in_hip, true)) {}
  ~OwnCalls() {
    this_thread.is_inside = was_inside_;
    calls::this_thread.is_in_hip = was_in_hip_;
  }

 private:
  const bool was_inside_, was_in_hip_;
};

// In the default mode, a query on any thread invalidates another thread's capture.
class RelaxedCaptureMode {
 public:
  explicit RelaxedCaptureMode(const Hip& api) : api_(api) { api_.exchange_capture_mode(&mode_); }
  ~RelaxedCaptureMode() { api_.exchange_capture_mode(&mode_); }

 private:
  const Hip& api_;
  int mode_ = kRelaxedCaptureMode;
};

// A query would invalidate a capture of the stream.
bool may_query(const Hip& api, uint64_t handle) {
  if (handle == streams::kLegacyHandle) return api.has_legacy_query;
  int status = 0;
  const bool exists = handle == streams::kPerThreadHandle || api.device_of(handle) >= 0;
  return exists && api.is_capturing(handle, &status) == kSuccess && !status;
}

// Each device has a default stream, and each thread its own. No handle is such a number.
uint64_t key_of(uint64_t handle, int device) {
  if (handle == streams::kPerThreadHandle) return uintptr_t(&this_thread);
  return handle == streams::kLegacyHandle ? uint64_t(device + 2) * 4 : handle;
}

void wait_for_flush(const calls::Plan& plan, uint64_t key) {
  const bool is_reset = plan.effect == plan.kResetsDevice;
  const auto is_free = [&] { return is_reset ? !flushed_key : flushed_key != key; };
  if (is_free()) return;
  auto hold = wire::make<wire::Hold>();
  hold.start = host->now();
  wait_until(is_free, is_reset || plan.effect == plan.kDestroysStream ? kDestroyWait : kCallWait,
             kPoll);
  hold.end = host->now();
  if (hold.end - hold.start > kNoticeableWait) host->emit(&hold.header);
}

// True if the stream was idle, and has been synchronized.
bool flush_stream(const Hip& api, const Stream& stream, bool may_synchronize) {
  const OwnCalls own;
  const RelaxedCaptureMode relaxed(api);
  if (!may_query(api, stream.handle)) return false;
  if (stream.handle == streams::kLegacyHandle && api.set_device(stream.device) != kSuccess)
    return false;
  const bool is_idle = api.query(stream.handle) == kSuccess;
  return is_idle && may_synchronize && api.synchronize(stream.handle) == kSuccess;
}

// Forgets the streams that have nothing to report.
std::vector<uint64_t> unreported_keys(Streams& all) {
  std::vector<uint64_t> keys;
  for (auto entry = all.begin(); entry != all.end();) {
    Stream& stream = entry->second;
    if (host->now() - stream.synchronized_time > kReportDelay)
      stream.settled = std::max(stream.settled, stream.synchronized);
    if (stream.is_unreported()) keys.push_back(entry->first);
    entry = stream.is_unreported() || stream.open_calls ? std::next(entry) : all.erase(entry);
  }
  has_unreported = !keys.empty();
  return keys;
}

// Copies the stream's state if the worker may flush it now. Its calls then wait for the worker.
bool claim(Streams& all, uint64_t key, Stream& copy) {
  const auto found = all.find(key);
  if (found == all.end() || found->second.synchronized == found->second.issued) return false;
  Stream& stream = found->second;
  stream.wants_query = true;
  // A call that is under way may hold the stream's lock for as long as a kernel runs.
  if (stream.open_calls || all.open_resets || stream.handle == streams::kPerThreadHandle)
    return false;
  copy = stream;
  flushed_key = key;
  return true;
}

}  // namespace

void bind(void* library, int major_version) {
  Hip api{};
  const auto find = [&](auto& function, const char* name) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, name));
    return function != nullptr;
  };
  api.has_legacy_query = major_version >= kFirstWithLegacyQuery;
  if (find(api.query, "hipStreamQuery") && find(api.synchronize, "hipStreamSynchronize") &&
      find(api.is_capturing, "hipStreamIsCapturing") && find(api.set_device, "hipSetDevice") &&
      find(api.exchange_capture_mode, "hipThreadExchangeStreamCaptureMode") &&
      find(api.device_of, "hipGetStreamDeviceId"))
    hip = new Hip(api);
}

bool is_inside() { return this_thread.is_inside; }

bool must_follow(const calls::Plan& plan) {
  switch (plan.role) {
    case calls::Plan::kLaunch:
    case calls::Plan::kGraphLaunch:
    case calls::Plan::kTransfer:
    case calls::Plan::kEventRecord:
    case calls::Plan::kStreamWait:
    case calls::Plan::kBeginCapture:
      return true;
    default:
      return plan.effect == plan.kDestroysStream || plan.effect == plan.kResetsDevice;
  }
}

void enter(const calls::Plan& plan, const void* parameters, uint64_t correlation_id) {
  this_thread = {true, 0};
  const Hip* api = hip;
  if (!api) return;
  const OwnCalls own;
  const uint64_t handle = std::max(read_handle(plan.stream, parameters), streams::kLegacyHandle);
  const bool needs_device = handle == streams::kLegacyHandle && api->has_legacy_query;
  const int device = needs_device ? api->device_of(0) : 0;
  const uint64_t key = key_of(handle, device);
  const bool is_query_wanted = with_table<Streams>([&](Streams& all) {
    Stream& stream = all[key];
    stream.handle = handle;
    stream.device = device;
    stream.last_call_time = host->now();
    ++stream.open_calls;
    all.open_resets += plan.effect == plan.kResetsDevice;
    if (correlation::expects_report(correlation_id)) {
      stream.settled = stream.issued ? stream.settled : correlation_id - 1;
      stream.issued = std::max(stream.issued, correlation_id);
      has_unreported = true;
    }
    return plan.role == plan.kEventRecord && std::exchange(stream.wants_query, false);
  });
  this_thread.key = key;
  wait_for_flush(plan, key);
  // After this record, a query would no longer end the batch. The record then sets the thread's
  // last error as if we had not called.
  if (is_query_wanted) {
    const RelaxedCaptureMode relaxed(*api);
    if (may_query(*api, handle)) api->query(handle);
  }
}

void leave(const calls::Plan& plan) {
  const uint64_t key = std::exchange(this_thread, {}).key;
  with_table<Streams>([&](Streams& all) {
    const auto found = all.find(key);
    if (found == all.end() || !found->second.open_calls) return;  // It began in another recording.
    --found->second.open_calls;
    if (plan.effect == plan.kResetsDevice && all.open_resets) --all.open_resets;
    if (plan.effect == plan.kDestroysStream && found->second.handle > streams::kPerThreadHandle)
      all.erase(found);
  });
}

void flush(Urgency urgency) {
  const Hip* api = hip;
  if (!api) return;
  for (const uint64_t key : with_table<Streams>(unreported_keys)) {
    Stream before;
    if (!with_table<Streams>([&](Streams& all) { return claim(all, key, before); })) continue;
    const bool is_quiet = host->now() - before.last_call_time > kQuietStream;
    const bool is_synchronized = flush_stream(*api, before, is_quiet || urgency == Urgency::kNow);
    flushed_key = 0;
    if (!is_synchronized) continue;
    with_table<Streams>([&](Streams& all) {
      if (const auto found = all.find(key); found != all.end()) {
        found->second.synchronized = before.issued;
        found->second.synchronized_time = host->now();
      }
    });
  }
  with_table<Streams>(unreported_keys);
}

bool has_unreported_work() { return has_unreported.load(kRelaxed); }

uint64_t abandon() {
  return with_table<Streams>([](Streams& all) {
    uint64_t copies = 0;
    for (auto& [key, stream] : all) {
      if (stream.is_unreported())
        copies += correlation::count_unreported_copies(stream.settled, stream.issued);
      stream.settled = stream.issued;
    }
    has_unreported = false;
    return copies;
  });
}

}  // namespace gputap::rocm::hook::stream_flush
