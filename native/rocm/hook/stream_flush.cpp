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
// A busy stream that does not go on getting calls may be running a kernel that never ends.
constexpr uint64_t kRecentCall = 20 * kMs;
// How long a call waits for a flush of its stream, which takes microseconds unless that shares a
// busy hardware queue. A call that must not meet the flush waits for as long as it takes.
constexpr uint64_t kCallWait = 50 * kMs, kWholeFlush = 3600 * kSecond, kNoticeableWait = 2 * kMs;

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
  uint64_t last_call_time, first_flush_time;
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
  const bool may_capture = plan.role == plan.kBeginCapture || plan.role == plan.kStreamWait;
  const bool must_wait = may_capture || is_reset || plan.effect == plan.kDestroysStream;
  wait_until(is_free, must_wait ? kWholeFlush : kCallWait, kPoll);
  hold.end = host->now();
  if (hold.end - hold.start > kNoticeableWait) host->emit(&hold.header);
}

// Whether the stream is known to be idle.
bool close_batch(const Hip& api, const Stream& stream, bool synchronizes) {
  const OwnCalls own;
  const RelaxedCaptureMode relaxed(api);
  if (!may_query(api, stream.handle)) return false;
  if (stream.handle == streams::kLegacyHandle && api.set_device(stream.device) != kSuccess)
    return false;
  if (api.query(stream.handle) != kSuccess) return false;
  return !synchronizes || api.synchronize(stream.handle) == kSuccess;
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

// Copies the stream's state, and says whether the worker may flush it. Its calls then wait for
// that.
bool claim(Streams& all, uint64_t key, Stream& copy) {
  const auto found = all.find(key);
  if (found == all.end()) return false;
  found->second.wants_query = true;
  if (!found->second.first_flush_time) found->second.first_flush_time = host->now();
  copy = found->second;
  // A call that is under way may hold the stream's lock for as long as a kernel runs.
  if (copy.open_calls || all.open_resets || copy.handle == streams::kPerThreadHandle) return false;
  flushed_key = key;
  return true;
}

// Whether the stream is known to be idle. `before` is its state as the flush began.
bool flush_stream(const Hip& api, uint64_t key, bool synchronizes, Stream& before) {
  if (!with_table<Streams>([&](Streams& all) { return claim(all, key, before); })) return false;
  const bool is_idle = close_batch(api, before, synchronizes);
  flushed_key = 0;
  return is_idle;
}

void synchronize_idle_stream(const Hip& api, uint64_t key) {
  Stream before{};
  if (!flush_stream(api, key, true, before)) return;
  with_table<Streams>([&](Streams& all) {
    if (const auto found = all.find(key); found != all.end()) {
      found->second.synchronized = before.issued;
      found->second.synchronized_time = host->now();
    }
  });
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
  std::vector<uint64_t> idle;
  bool is_any_stalled = false;
  for (const uint64_t key : with_table<Streams>(unreported_keys)) {
    Stream stream{};
    const bool is_idle = flush_stream(*api, key, false, stream);
    const uint64_t unused_for = host->now() - stream.last_call_time;
    const bool is_fed = stream.last_call_time > stream.first_flush_time && unused_for < kRecentCall;
    is_any_stalled |= !is_idle && !is_fed;
    const bool is_due = urgency == Urgency::kNow || unused_for > kQuietStream;
    if (is_idle && is_due && stream.synchronized != stream.issued) idle.push_back(key);
  }
  // Streams share hardware queues. Behind a kernel that never ends, our marker would block the
  // worker, and make an idle stream look busy to the program.
  if (!is_any_stalled)
    for (const uint64_t key : idle) synchronize_idle_stream(*api, key);
  with_table<Streams>(unreported_keys);
}

bool has_unreported_work() { return has_unreported.load(kRelaxed); }

void abandon() {
  with_table<Streams>([](Streams& all) {
    for (auto& [key, stream] : all) stream.settled = stream.issued;
    has_unreported = false;
  });
}

}  // namespace gputap::rocm::hook::stream_flush
