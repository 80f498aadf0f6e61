// Samples the first GPU's performance counters until its input ends, as a monitoring daemon does.
#include <cuda.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

// The arguments are the fields that follow the two with which all of CUPTI's parameters begin.
#define CALL(function, Name, ...)                                                              \
  [&] {                                                                                        \
    CUpti_##Name##_Params parameters{CUpti_##Name##_Params_STRUCT_SIZE, nullptr, __VA_ARGS__}; \
    if (cupti##function(&parameters)) std::exit(std::puts(#function " failed"));               \
    return parameters;                                                                         \
  }()

int main() {
  cuInit(0);
  CALL(ProfilerInitialize, Profiler_Initialize);
  const char* chip = CALL(DeviceGetChipName, Device_GetChipName, 0).pChipName;
  auto* host =
      CALL(ProfilerHostInitialize, Profiler_Host_Initialize, CUPTI_PROFILER_TYPE_PM_SAMPLING, chip)
          .pHostObject;
  const char* metric = "dram__bytes_read.sum";
  CALL(ProfilerHostConfigAddMetrics, Profiler_Host_ConfigAddMetrics, host, &metric, 1);
  std::vector<uint8_t> config(
      CALL(ProfilerHostGetConfigImageSize, Profiler_Host_GetConfigImageSize, host).configImageSize);
  CALL(ProfilerHostGetConfigImage, Profiler_Host_GetConfigImage, host, config.size(),
       config.data());
  auto* sampler = CALL(PmSamplingEnable, PmSampling_Enable, 0).pPmSamplingObject;
  CALL(PmSamplingSetConfig, PmSampling_SetConfig, sampler, config.size(), config.data(), 64 << 20,
       10'000'000, CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
  CALL(PmSamplingStart, PmSampling_Start, sampler);
  std::puts("holding");
  std::fflush(stdout);
  std::getchar();
}
