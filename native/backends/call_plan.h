// How to record one of a runtime's calls.
#pragma once

#include <atomic>
#include <string>
#include <vector>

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
  // An argument that is copied as it is, from 4 or 8 bytes.
  struct PlainWord {
    uint16_t offset;
    bool is_wide;
  };
  Role role;
  bool has_result, has_outputs;
  std::atomic<uint64_t> signature;     // the recording's id, then its TextId
  std::vector<PlainWord> plain_words;  // empty unless all are plain, as those of a launch are
  const Field* fields;
  const Field *stream, *event;
  const EnumValue* results;
  const char* category;  // rocpd's
  std::string name;
};

// By a CUDA or HIP name without its prefix, such as StreamWaitEvent.
CallPlan::Role role_of(std::string_view name);
void set_fields(CallPlan& plan, const Field* fields);
wire::TextId send_signature(CallPlan& plan);
// How many words it takes in a call's tail.
int words_of(const Field& field);
// Null if it lies behind a null pointer.
const char* place_of(const Field& field, const void* parameters);

uint32_t read_any_inputs(const CallPlan& plan, const void* parameters, wire::Call& call);
void read_outputs(const CallPlan& plan, const void* parameters, wire::Call& call);
// The value of a handle, or zero.
uint64_t read_handle(const Field* field, const void* parameters);

template <class Value>
Value load(const char* place) {
  Value value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

// These two are inline because a launch evicts our code: each jump to more of it misses the cache.

inline wire::TextId signature_of(CallPlan& plan) {
  const uint64_t known = plan.signature.load();
  if (known >> 32 == host->recording_id() && wire::TextId(known)) return wire::TextId(known);
  return send_signature(plan);
}

// Writes the call's words, and returns their size in bytes. Outputs are left unknown.
inline uint32_t read_inputs(const CallPlan& plan, const void* parameters, wire::Call& call) {
  if (plan.plain_words.empty() || !parameters) return read_any_inputs(plan, parameters, call);
  auto* words = reinterpret_cast<uint64_t*>(&call + 1);
  for (const auto [offset, is_wide] : plan.plain_words) {
    const char* place = static_cast<const char*>(parameters) + offset;
    const uint64_t high = load<uint32_t>(place + 4 * is_wide);
    *words++ = load<uint32_t>(place) | (high << 32) * is_wide;
  }
  return plan.plain_words.size() * sizeof *words;
}

}  // namespace gputap::backends
