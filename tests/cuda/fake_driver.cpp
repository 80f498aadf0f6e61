// Stands in for libcuda.so.1: one GPU, whose UUID the variable FAKE_GPU gives.
#include <cuda.h>

#include <cstdlib>
#include <cstring>

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = 0;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice) {
  const char* name = std::getenv("FAKE_GPU");
  *uuid = {};
  if (name) std::memcpy(uuid->bytes, name, strnlen(name, sizeof uuid->bytes));
  return CUDA_SUCCESS;
}
