// Four kernels of chosen lengths on three streams, for trying `gputap whatif`:
//
//   load ─┬─ compute ─┬─ finish
//         └─ side ────┘
//
// usage: streams [LOAD COMPUTE SIDE FINISH [ROUNDS]]   Lengths are in microseconds.
// build: nvcc -O2 -arch=native -Isrc/gputap/include examples/streams.cu -o streams
#include <cuda_runtime.h>
#include <gputap.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                     \
  if (const cudaError_t error = call) {                                 \
    std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)); \
    std::exit(1);                                                       \
  }

__device__ long long nanoseconds() {
  long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// One thread each, so that kernels which overlap do not slow each other.
__device__ void spin(long microseconds) {
  for (const long long end = nanoseconds() + 1000 * microseconds; nanoseconds() < end;) {
  }
}

__global__ void load(long length) { spin(length); }
__global__ void compute(long length) { spin(length); }
__global__ void side(long length) { spin(length); }
__global__ void finish(long length) { spin(length); }

int main(int argc, char** argv) {
  const auto argument = [&](int n, long usual) { return argc > n ? std::atol(argv[n]) : usual; };
  const long loading = argument(1, 2000), computing = argument(2, 4000);
  const long aside = argument(3, 3000), finishing = argument(4, 1000), rounds = argument(5, 50);

  cudaStream_t main_stream, computing_stream, side_stream;
  cudaEvent_t loaded, computed, side_done;
  for (cudaStream_t* stream : {&main_stream, &computing_stream, &side_stream})
    CHECK(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
  for (cudaEvent_t* event : {&loaded, &computed, &side_done})
    CHECK(cudaEventCreateWithFlags(event, cudaEventDisableTiming));

  const auto run_round = [&] {
    load<<<1, 1, 0, main_stream>>>(loading);
    CHECK(cudaEventRecord(loaded, main_stream));

    CHECK(cudaStreamWaitEvent(computing_stream, loaded));
    compute<<<1, 1, 0, computing_stream>>>(computing);
    CHECK(cudaEventRecord(computed, computing_stream));

    CHECK(cudaStreamWaitEvent(side_stream, loaded));
    side<<<1, 1, 0, side_stream>>>(aside);
    CHECK(cudaEventRecord(side_done, side_stream));

    CHECK(cudaStreamWaitEvent(main_stream, computed));
    CHECK(cudaStreamWaitEvent(main_stream, side_done));
    finish<<<1, 1, 0, main_stream>>>(finishing);
    CHECK(cudaStreamSynchronize(main_stream));
    CHECK(cudaGetLastError());
  };

  run_round();  // loads the kernels
  const auto start = std::chrono::steady_clock::now();
  gputap_push("rounds");
  for (long round = 0; round < rounds; ++round) run_round();
  gputap_pop();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf("%.3f ms for %ld rounds\n", time.count(), rounds);
}
