__device__ __forceinline__ float bent(float value) {
  const float grown = __expf(value);
  return value * 2 + grown;
}

__device__ __noinline__ float far(float value) { return value * value + 3; }

__global__ void transpose(float* out, const float* in, int width) {
  const int x = blockIdx.x * 32 + threadIdx.x;
  const int y = blockIdx.y * 32 + threadIdx.y;
  const float value = in[y * width + x];
  out[x * width + y] = bent(value);
}

__global__ void call(float* values) { values[threadIdx.x] = far(values[0]); }
