// Calls that take real time, and kernels whose times the caller chooses afterwards. With these a
// script lays out any GPU timeline around the calls as they really fell, however busy the machine.
#include <unistd.h>

#include "fake.h"

using namespace fake;

namespace {

constexpr uint32_t kNullStreams[] = {7, 17};

thread_local uint32_t device;

CUcontext context() { return reinterpret_cast<CUcontext>(0xc0UL + device); }

}  // namespace

extern "C" {

// The recorder's own times of the call lie just outside `began` and `ended`.
struct TimedCall {
  uint64_t called, began, ended, correlation;
};

static TimedCall timed_call(uint32_t id, const void* parameters, uint32_t microseconds) {
  TimedCall times{};
  {
    std::lock_guard lock(state().mutex);
    times.correlation = ++state().correlation;
  }
  int result = 0;
  CUpti_CallbackData data{CUPTI_API_ENTER, "",       parameters,
                          &result,         "kernel", context(),
                          device + 1,      nullptr,  uint32_t(times.correlation)};
  times.called = now();
  notify(CUPTI_CB_DOMAIN_RUNTIME_API, id, &data);
  times.began = now();
  if (microseconds) usleep(microseconds);
  times.ended = now();
  data.callbackSite = CUPTI_API_EXIT;
  notify(CUPTI_CB_DOMAIN_RUNTIME_API, id, &data);
  return times;
}

void fake_timed_launch(TimedCall* times, int is_per_thread, uint32_t microseconds) {
  const cudaLaunchKernel_v7000_params parameters{};
  *times = timed_call(is_per_thread ? CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_ptsz_v7000
                                    : CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                      &parameters, microseconds);
}

void fake_timed_synchronize(TimedCall* times, int is_per_thread, uint32_t microseconds) {
  const cudaStreamSynchronize_v3020_params parameters{};
  *times = timed_call(is_per_thread ? CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_ptsz_v7000
                                    : CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020,
                      &parameters, microseconds);
}

void fake_timed_graph_launch(TimedCall* times, int, uint32_t microseconds) {
  const cudaGraphLaunch_v10000_params parameters{};
  *times = timed_call(CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000, &parameters, microseconds);
}

void fake_timed_query(TimedCall* times, int, uint32_t microseconds) {
  const cudaEventQuery_v3020_params parameters{cudaEvent_t(0xe0)};
  *times = timed_call(CUPTI_RUNTIME_TRACE_CBID_cudaEventQuery_v3020, &parameters, microseconds);
}

void fake_use_device(int number) {
  const cudaSetDevice_v3020_params parameters{number};
  timed_call(CUPTI_RUNTIME_TRACE_CBID_cudaSetDevice_v3020, &parameters, 0);
  device = number;
}

void fake_add_second_gpu() {
  CUpti_ActivityDevice4 second{};
  second.name = "Stand-in GPU", second.isCudaVisible = 1, second.id = 1;
  add(CUPTI_ACTIVITY_KIND_DEVICE, second);
  add(CUPTI_ACTIVITY_KIND_CONTEXT, CUpti_ActivityContext{{}, 2, 1, 0, kNullStreams[1]});
}

// Stream 0 stands for the GPU's null stream, and node 0 for a kernel outside any graph.
void fake_timed_kernel(const char* name, const TimedCall* launch, uint32_t gpu, uint32_t stream,
                       uint32_t node, uint64_t start, uint64_t end) {
  static auto& names = *new std::set<std::string>;
  CUpti_ActivityKernel9 kernel{};
  kernel.name = names.insert(name).first->c_str();
  kernel.deviceId = gpu, kernel.contextId = gpu + 1;
  kernel.streamId = stream ? stream : kNullStreams[gpu];
  kernel.correlationId = launch->correlation, kernel.start = start, kernel.end = end;
  kernel.gridX = kernel.gridY = kernel.gridZ = kernel.blockX = kernel.blockY = kernel.blockZ = 1;
  kernel.graphId = node ? 9 : 0, kernel.graphNodeId = node;
  add(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel);
}
}
