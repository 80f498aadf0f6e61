// How to record one of a runtime's calls.
#pragma once

#include <atomic>
#include <string>

#include "backends/field.h"
#include "backends/process.h"

namespace gputap::backends {

struct CallPlan {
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
  const char* category;  // rocpd's
  std::string name;
  Role role;
  bool has_result, has_outputs;
  const Field* fields;
  const Field *stream, *event;
  const EnumValue* results;
  std::atomic<uint64_t> signature;  // the recording's id, then its TextId
};

// By a CUDA or HIP name without its prefix, such as StreamWaitEvent.
CallPlan::Role role_of(std::string_view name);
void set_fields(CallPlan& plan, const Field* fields);
wire::TextId signature_of(CallPlan& plan);
// How many words it takes in a call's tail.
int words_of(const Field& field);
// Null if it lies behind a null pointer.
const char* place_of(const Field& field, const void* parameters);

// Writes the call's words, and returns their size in bytes. Outputs are left unknown.
uint32_t read_inputs(const CallPlan& plan, const void* parameters, wire::Call& call);
void read_outputs(const CallPlan& plan, const void* parameters, wire::Call& call);
// The value of a handle, or zero.
uint64_t read_handle(const Field* field, const void* parameters);

}  // namespace gputap::backends
