// Stands in for NVML with three GPUs. The first is closed to us, and the last is the stand-in
// CUDA's. FAKE_NVML is `mig`, `foreign`, `stuck` or `broken` for other machines.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kOurs = 2, kInstance = 3 };
enum { kNotSupported = 3, kNoPermission = 4, kNotFound = 6, kDriverNotLoaded = 9 };
typedef uintptr_t Gpu;

static int is(const char* mode) { return !strcmp(getenv("FAKE_NVML") ?: "", mode); }

int nvmlInitWithFlags(void) {
  while (is("stuck")) pause();
  return is("broken") ? kDriverNotLoaded : 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 3, 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu* gpu) {
  return *gpu = index, index ? 0 : kNoPermission;
}

int nvmlDeviceGetUUID(Gpu gpu, char* text, unsigned size) {
  const Gpu known_to_cuda = is("foreign") ? 0 : is("mig") ? kInstance : kOurs;
  snprintf(text, size, "%s-00000000-0000-0000-0000-%012d", gpu == kInstance ? "MIG" : "GPU",
           gpu == known_to_cuda ? 0 : (int)gpu);
  return 0;
}

int nvmlDeviceGetMaxMigDeviceCount(Gpu gpu, unsigned* count) {
  return *count = is("mig") && gpu == kOurs ? 7 : 0, 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Gpu gpu, unsigned index, Gpu* instance) {
  return *instance = gpu + 1, index == 4 ? 0 : kNotFound;
}

int nvmlDeviceGetUtilizationRates(Gpu gpu, unsigned rates[2]) {
  return rates[0] = 40 * gpu, rates[1] = 10 * gpu, is("mig") ? kNotSupported : 0;
}

int nvmlDeviceGetMemoryInfo_v2(Gpu gpu, uint64_t memory[5]) { return memory[4] = gpu << 34, 0; }
int nvmlDeviceGetPowerUsage(Gpu gpu, unsigned* milliwatts) { return *milliwatts = 150250 * gpu, 0; }

int nvmlDeviceGetClockInfo(Gpu gpu, unsigned kind, unsigned* megahertz) {
  return *megahertz = 500 * kind * gpu, 0;
}

int nvmlDeviceGetTemperature(Gpu gpu, unsigned sensor, unsigned* degrees) {
  return *degrees = 30 * gpu + sensor, 0;
}

// Ours is idle and at its power cap.
int nvmlDeviceGetCurrentClocksThrottleReasons(Gpu gpu, uint64_t* reasons) {
  return *reasons = gpu == kOurs ? 0x5 : 0x40, 0;
}
