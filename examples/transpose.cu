// A matrix is filled, transposed and checked on three streams, which events chain together.
//
// usage: transpose [ROUNDS]   With 0 rounds it runs until SIGTERM, which suits `gputap attach`.
// build: nvcc -O2 -lineinfo -arch=native transpose.cu -o transpose
#include <cuda_runtime.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

constexpr int kSide = 4096, kTile = 32;
constexpr size_t kBytes = sizeof(float) * kSide * kSide;

#define CHECK(call)                                                     \
  if (const cudaError_t error = call) {                                 \
    std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)); \
    std::exit(1);                                                       \
  }

__device__ float value_at(int row, int column, int round) {
  return (row * 7 + column + round) % 1024;
}

__global__ void fill(float* matrix, int round) {
  const int column = blockIdx.x * kTile + threadIdx.x, row = blockIdx.y * kTile + threadIdx.y;
  matrix[row * kSide + column] = value_at(row, column, round);
}

// Slow on purpose: neighbouring threads read addresses that are a whole row apart.
__global__ void transpose(const float* in, float* out) {
  const int column = blockIdx.x * kTile + threadIdx.x, row = blockIdx.y * kTile + threadIdx.y;
  out[row * kSide + column] = in[column * kSide + row];
}

__global__ void count_errors(const float* out, int round, int* errors) {
  const int column = blockIdx.x * kTile + threadIdx.x, row = blockIdx.y * kTile + threadIdx.y;
  if (out[row * kSide + column] != value_at(column, row, round)) atomicAdd(errors, 1);
}

volatile std::sig_atomic_t stopping;

int main(int argc, char** argv) {
  const long rounds = argc > 1 ? std::atol(argv[1]) : 20;
  std::signal(SIGTERM, [](int) { stopping = 1; });

  float *in, *out;
  int *errors, *found;
  CHECK(cudaMalloc(&in, kBytes));
  CHECK(cudaMalloc(&out, kBytes));
  CHECK(cudaMalloc(&errors, sizeof(int)));
  CHECK(cudaMallocHost(&found, sizeof(int)));
  cudaStream_t filling, turning, checking;
  cudaEvent_t filled, turned;
  for (cudaStream_t* stream : {&filling, &turning, &checking})
    CHECK(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
  for (cudaEvent_t* event : {&filled, &turned})
    CHECK(cudaEventCreateWithFlags(event, cudaEventDisableTiming));

  const dim3 grid(kSide / kTile, kSide / kTile), block(kTile, kTile);
  long round = 0, wrong = 0;
  for (; !stopping && (rounds == 0 || round < rounds); ++round) {
    CHECK(cudaMemsetAsync(errors, 0, sizeof(int), checking));
    fill<<<grid, block, 0, filling>>>(in, round % 1024);
    CHECK(cudaEventRecord(filled, filling));

    CHECK(cudaStreamWaitEvent(turning, filled));
    transpose<<<grid, block, 0, turning>>>(in, out);
    CHECK(cudaEventRecord(turned, turning));

    CHECK(cudaStreamWaitEvent(checking, turned));
    count_errors<<<grid, block, 0, checking>>>(out, round % 1024, errors);
    CHECK(cudaMemcpyAsync(found, errors, sizeof(int), cudaMemcpyDeviceToHost, checking));
    CHECK(cudaStreamSynchronize(checking));
    CHECK(cudaGetLastError());
    wrong += *found;
    if (round == 0) std::puts("running"), std::fflush(stdout);
  }

  CHECK(cudaFree(in));
  CHECK(cudaFree(out));
  std::printf("%ld rounds, %ld wrong elements\n", round, wrong);
  return wrong != 0;
}
