// How to record each CUDA call: worked out at its first use, then looked up without a lock.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "cuda/call_table.h"
#include "cuda/library.h"

namespace gputap::cuda {

constexpr uint32_t kMostCallbackIds = 2048;

struct Plan {
  enum Role {
    kOther,
    kLaunch,
    kGraphLaunch,
    kGraphInstantiate,
    kTransfer,
    kSynchronize,
    kBeginCapture,
    kEndCapture,
    kEventRecord,
    kStreamWait,
    kProfilerStart,
    kProfilerStop,
  };
  std::string name;
  Role role;
  bool is_runtime, has_result, has_outputs;
  const Field* fields;
  const Field *stream, *event;
  const EnumValue* results;
  std::atomic<uint64_t> signature;  // the recording's id, then its TextId
};

// Without its version and per-thread suffixes.
std::string_view plain_name(std::string_view name);
bool is_noise(std::string_view plain);

Plan& plan_of(CUpti_CallbackDomain domain, CUpti_CallbackId id);
wire::TextId signature_of(Plan& plan);

// Writes the call's words, and returns their size in bytes. Outputs are left unknown.
uint32_t read_inputs(const Plan& plan, const void* parameters, wire::Call& call);
void read_outputs(const Plan& plan, const void* parameters, wire::Call& call);
// The value of a handle, or zero.
uint64_t read_handle(const Field* field, const void* parameters);

}  // namespace gputap::cuda
