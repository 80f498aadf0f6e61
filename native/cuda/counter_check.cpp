#include "cuda/counter_check.h"

#include "cuda/timing.h"
#include "wire/region.h"

namespace gputap::cuda::counter_check {
namespace {

// There is one at a time.
struct Request {
  CUcontext context;
  uint64_t time;
} request;

struct Answer {
  Answer() { time = host->counter_check_result(refusal, sizeof refusal); }
  bool is_stale() const { return time && host->now() - time > timing::kCounterCheckValid; }

  uint64_t time;  // zero if none has come
  char refusal[sizeof wire::CounterCheck::refusal];
};

std::string current_gpu() {
  const auto get_device = decltype(&cuCtxGetDevice)(driver_function("cuCtxGetDevice"));
  const auto get_uuid = decltype(&cuDeviceGetUuid)(driver_function("cuDeviceGetUuid_v2"));
  CUdevice device;
  CUuuid uuid;
  if (!get_device || !get_uuid || get_device(&device) || get_uuid(&uuid, device)) return {};
  return format_uuid(uuid);
}

void send_request(CUcontext context) {
  request = {context, host->now()};
  host->request_counter_check(current_gpu().c_str());
}

bool has_timed_out() { return host->now() - request.time > timing::kCounterCheck; }

}  // namespace

std::optional<std::string> poll(CUcontext context, bool waits) {
  if (request.context != context) {
    if (request.context && !Answer().is_stale() && !has_timed_out()) return std::nullopt;
    send_request(context);
  } else if (const Answer answer; answer.is_stale() && !*answer.refusal) {
    // Safe points are rare in this program, so only waiting gets a fresh answer.
    send_request(context);
    waits = true;
  }
  if (waits)
    wait_until([] { return Answer().time || !host->recording_id(); }, timing::kCounterCheck);
  const Answer answer;
  if (!answer.time && !has_timed_out()) return std::nullopt;
  forget_request();
  return answer.time ? answer.refusal : "gputap did not say in time whether the counters are free";
}

void forget_request() { request = {}; }

}  // namespace gputap::cuda::counter_check
