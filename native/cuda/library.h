// The agent and the copy of CUPTI that this back end talks to.
#pragma once

#include <cupti.h>
#include <cupti_pcsampling.h>

#include <string>

#include "backends/process.h"

namespace gputap::cuda {

using namespace backends;

// clang-format off
#define GPUTAP_CUPTI_NEEDED(X)                                                       \
  X(ActivityDisable) X(ActivityEnable) X(ActivityEnableAndDump) X(ActivityFlushAll)  \
  X(ActivityGetNextRecord) X(ActivityGetNumDroppedRecords) X(EnableCallback)         \
  X(ActivityRegisterCallbacks) X(ActivityRegisterTimestampCallback)                  \
  X(Finalize) X(GetCallbackName) X(GetDeviceId) X(GetGraphNodeId) X(GetResultString) \
  X(EnableAllDomains) X(GetTimestamp) X(GetVersion) X(Subscribe) X(Unsubscribe)

// Null where a release lacks them.
#define GPUTAP_CUPTI_OPTIONAL(X)                                                     \
  X(ActivityEnableCudaEventDeviceTimestamps) X(GetCubinCrc) X(PCSamplingDisable)     \
  X(PCSamplingEnable) X(PCSamplingGetData) X(PCSamplingGetNumStallReasons)           \
  X(PCSamplingGetStallReasons) X(PCSamplingSetConfigurationAttribute) X(Subscribe_v2)
// clang-format on

struct Cupti {
#define GPUTAP_DECLARE(name) decltype(&cupti##name) name;
  GPUTAP_CUPTI_NEEDED(GPUTAP_DECLARE)
  GPUTAP_CUPTI_OPTIONAL(GPUTAP_DECLARE)
#undef GPUTAP_DECLARE
  uint32_t version;  // it, not our header, decides the layout of records
};

constexpr uint32_t kCupti12_0 = 18, kCupti12_8 = 26, kCupti13_0 = 130000;

extern Cupti cupti;

// Returns why it could not, or nothing.
std::string load_cupti();
// Before then, PC sampling could not run beside the tracing of concurrent kernels.
bool is_cupti_12_8_update_1_or_later();
// Null if the driver lacks it.
void* driver_function(const char* name);
// As NVML writes it.
std::string format_uuid(const CUuuid& uuid);
std::string explain(CUptiResult result);

}  // namespace gputap::cuda
