// usage: workloads MODE [ROUNDS]   Each mode checks its own results. With no rounds, until SIGTERM.
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#define CHECK(call)                   \
  if (const cudaError_t error = call) \
  std::exit(std::printf("%s: %s\n", #call, cudaGetErrorString(error)) > 0)

__global__ void count(unsigned long long* total, int work) {
  float value = threadIdx.x;
  for (int i = 0; i < work; ++i) value = value * 1.0001f + 1;
  if (threadIdx.x + blockIdx.x == 0 || value < 0) atomicAdd(total, 1);
}

volatile std::sig_atomic_t stopping;
unsigned long long* total;
cudaStream_t streams[16];
cudaEvent_t events[16];

void launch(int stream, int work = 2000) { count<<<256, 256, 0, streams[stream]>>>(total, work); }

void order(int before, int after) {
  CHECK(cudaEventRecord(events[before], streams[before]));
  CHECK(cudaStreamWaitEvent(streams[after], events[before]));
}

// 64 kernels: one, then 62 over four streams, then one.
cudaGraphExec_t capture(useconds_t pause) {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
  launch(0);
  for (int branch = 1; branch <= 4; ++branch) order(0, branch);
  for (int node = 0; node < 62; ++node) launch(1 + node % 4), usleep(pause);
  for (int branch = 1; branch <= 4; ++branch) order(branch, 0);
  launch(0);
  CHECK(cudaStreamEndCapture(streams[0], &graph));
  CHECK(cudaGraphInstantiate(&ready, graph));
  CHECK(cudaGraphDestroy(graph));
  return ready;
}

// Returns the number of kernels.
int run_round(const std::string& mode) {
  if (mode == "graph") {
    static const cudaGraphExec_t graph = capture(0);
    CHECK(cudaGraphLaunch(graph, streams[0]));
    return 64;
  }
  if (mode == "capture") {
    const cudaGraphExec_t graph = capture(500);
    CHECK(cudaGraphLaunch(graph, streams[0]));
    CHECK(cudaGraphExecDestroy(graph));
    return 64;
  }
  if (mode == "threads") {
    std::thread threads[4];
    for (int i = 0; i < 4; ++i)
      threads[i] = std::thread([i] {
        for (int n = 0; n < 50; ++n) launch(i);
        CHECK(cudaStreamSynchronize(streams[i]));
      });
    for (std::thread& thread : threads) thread.join();
    return 200;
  }
  if (mode == "profiler") {
    launch(0);
    CHECK(cudaProfilerStart());
    launch(0), launch(0);
    CHECK(cudaProfilerStop());
    launch(0);
    return 4;
  }
  for (int stream = 0; stream < 16; ++stream) launch(stream), order(stream, (stream + 1) % 16);
  return 16;
}

int main(int argc, char** argv) {
  const std::string mode = argv[1];
  const long rounds = argc > 2 ? std::atol(argv[2]) : 0;
  std::signal(SIGTERM, [](int) { stopping = 1; });
  CHECK(cudaMalloc(&total, sizeof *total));
  CHECK(cudaMemset(total, 0, sizeof *total));
  for (int i = 0; i < 16; ++i) {
    CHECK(cudaStreamCreate(&streams[i]));
    CHECK(cudaEventCreateWithFlags(&events[i], cudaEventDisableTiming));
  }
  unsigned long long launched = 0, counted;
  for (long round = 0; !stopping && (!rounds || round < rounds); ++round) {
    // The GPU always has work waiting, so CUPTI always has an unfinished record.
    if (mode == "backlog") {
      launch(0, 5'000'000), ++launched;
      CHECK(cudaEventRecord(events[round % 2], streams[0]));
      CHECK(cudaEventSynchronize(events[1 - round % 2]));
    } else {
      launched += run_round(mode);
      CHECK(cudaDeviceSynchronize());
    }
    if (round == 0) std::printf("running %ld\n", syscall(SYS_gettid)), std::fflush(stdout);
  }
  CHECK(cudaMemcpy(&counted, total, sizeof counted, cudaMemcpyDeviceToHost));
  std::printf("%llu launched, %llu counted\n", launched, counted);
  return launched != counted;
}
