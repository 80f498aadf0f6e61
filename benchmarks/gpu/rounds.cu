// Runs one short round for each line of input, and prints its result in nanoseconds.
//
//   launch   the time of one launch of an empty kernel
//   node     the time of one empty kernel in a replayed graph
//   bound    the time of one 1 ms kernel, with the GPU kept busy
//   pin      moves this thread to the last core, so that all programs meet the same noise
//   stall    launches until the next line comes; the longest gap between two launches
#include <cuda_runtime.h>
#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>

__global__ void empty() {}

__global__ void work(float* out) {
  float value = threadIdx.x;
  for (int i = 0; i < 100'000; ++i) value = value * 0.9999f + 1;
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

double now() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::nano>(time).count();
}

template <class Launch>
double time_each(int count, Launch launch) {
  const double start = now();
  for (int i = 0; i < count; ++i) launch();
  if (cudaDeviceSynchronize()) std::exit(1);
  return (now() - start) / count;
}

void pin() {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  for (int core = 0; CPU_COUNT(&cores) > 1; ++core) CPU_CLR(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

int main() {
  float* out;
  cudaStream_t stream;
  cudaGraphExec_t nodes = nullptr;
  cudaMalloc(&out, sizeof(float) << 18);
  cudaStreamCreate(&stream);
  const auto launch = [&] { empty<<<1, 1, 0, stream>>>(); };
  for (std::string line; std::getline(std::cin, line);) {
    double result = 0;
    if (line == "pin") pin();
    if (line == "launch") result = time_each(2000, launch);
    if (line == "bound") result = time_each(20, [&] { work<<<1024, 256, 0, stream>>>(out); });
    if (line == "node" && !nodes) {
      cudaGraph_t graph;
      cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
      for (int i = 0; i < 64; ++i) launch();
      cudaStreamEndCapture(stream, &graph);
      cudaGraphInstantiate(&nodes, graph);
    }
    if (line == "node") result = time_each(30, [&] { cudaGraphLaunch(nodes, stream); }) / 64;
    if (line == "stall") {
      for (pollfd input{0, POLLIN, 0}; poll(&input, 1, 0) == 0;)
        result = std::max(result, time_each(1, launch));
      std::getline(std::cin, line);
    }
    std::cout << "=" << result << std::endl;
  }
}
