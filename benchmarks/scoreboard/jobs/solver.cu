// usage: solver JOB   A heat equation on a grid. It takes the commands of control.py.

#include <poll.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <utility>

constexpr int kSide = 8192;
constexpr int kCells = kSide * kSide;
constexpr int kThreads = 256;

__device__ void relax_cell(const float* from, float* to, int row, int column) {
  if (row == 0 || column == 0 || row == kSide - 1 || column == kSide - 1) return;
  int at = row * kSide + column;
  to[at] = 0.25f * (from[at - 1] + from[at + 1] + from[at - kSide] + from[at + kSide]);
}

// Each thread takes four rows, to have enough loads in flight.
__global__ void relax(const float* __restrict__ from, float* __restrict__ to) {
  int column = blockIdx.x * kThreads + threadIdx.x;
  for (int n = 0; n < 4; ++n) relax_cell(from, to, 4 * blockIdx.y + n, column);
}

// The threads of a warp are a row apart.
__global__ void relax_columns(const float* __restrict__ from, float* __restrict__ to) {
  int row = blockIdx.x * kThreads + threadIdx.x;
  for (int n = 0; n < 4; ++n) relax_cell(from, to, row, 4 * blockIdx.y + n);
}

__global__ void add_source(float4* cells, float heat) {
  for (int at = blockIdx.x * kThreads + threadIdx.x; at < kCells / 4; at += gridDim.x * kThreads) {
    float4 cell = cells[at];
    cells[at] = {cell.x + heat, cell.y + heat, cell.z + heat, cell.w + heat};
  }
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

class Solver {
 public:
  explicit Solver(std::string job) : job_(std::move(job)) {
    for (float** grid : {&from_, &to_}) {
      check(cudaMalloc(grid, kCells * sizeof(float)));
      check(cudaMemset(*grid, 0, kCells * sizeof(float)));
    }
  }

  void step(bool is_fixed) {
    dim3 tiles(kSide / kThreads, kSide / 4);
    for (int sweep = 0; sweep < 8; ++sweep) {
      if (job_ == "uncoalesced" && !is_fixed) {
        relax_columns<<<tiles, kThreads>>>(from_, to_);
      } else {
        relax<<<tiles, kThreads>>>(from_, to_);
      }
      std::swap(from_, to_);
    }
    int blocks = job_ == "tiny_grid" && !is_fixed ? 16 : kCells / 4 / kThreads;
    add_source<<<blocks, kThreads>>>(reinterpret_cast<float4*>(from_), 1e-6f);
    check(cudaDeviceSynchronize());
  }

 private:
  std::string job_;
  float* from_ = nullptr;
  float* to_ = nullptr;
};

bool has_command() {
  pollfd input{0, POLLIN, 0};
  return poll(&input, 1, 0) > 0;
}

int main(int count, char** words) {
  if (count != 2) return 2;
  Solver solver(words[1]);
  long steps = 0;
  for (std::string variant; std::getline(std::cin, variant);) {
    std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    std::printf("= %ld %.6f\n", steps, now.count());
    std::fflush(stdout);
    while (variant != "pause") {
      solver.step(variant == "fixed");
      ++steps;
      if (has_command()) break;
    }
  }
}
