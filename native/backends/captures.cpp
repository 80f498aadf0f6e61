#include "backends/captures.h"

#include <mutex>
#include <unordered_map>

namespace gputap::backends::captures {
namespace {

constexpr uint64_t kUnknownOrigin = ~uint64_t{0};

// Each maps a handle to the stream on which its capture began.
struct State {
  std::mutex mutex;
  std::unordered_map<uint64_t, uint64_t> streams, events;
};

void end_capture(std::unordered_map<uint64_t, uint64_t>& handles, uint64_t origin) {
  for (auto next = handles.begin(); next != handles.end();)
    next = next->second == origin || next->second == kUnknownOrigin ? handles.erase(next) : ++next;
}

}  // namespace

void forget() {
  State& state = forever<State>();
  std::lock_guard lock(state.mutex);
  state.streams.clear();
  state.events.clear();
  is_active = false;
}

bool update(const CallPlan& plan, const void* parameters, bool succeeded, bool made_node) {
  if (!plan.stream || (!succeeded && plan.role != CallPlan::kEndCapture)) return false;

  State& state = forever<State>();
  std::lock_guard lock(state.mutex);
  const uint64_t stream = read_handle(plan.stream, parameters);
  const uint64_t event = read_handle(plan.event, parameters);
  // A capture that began before the recording shows itself by its nodes.
  if (made_node) state.streams.emplace(stream, kUnknownOrigin);
  if (plan.role == CallPlan::kBeginCapture) state.streams[stream] = stream;
  if (plan.role == CallPlan::kStreamWait && state.events.count(event))
    state.streams.emplace(stream, state.events[event]);
  if (plan.role == CallPlan::kEndCapture) {
    end_capture(state.streams, stream);
    end_capture(state.events, stream);
  }
  const auto found = state.streams.find(stream);
  const bool is_captured = found != state.streams.end();
  if (plan.role == CallPlan::kEventRecord && is_captured) state.events[event] = found->second;
  if (plan.role == CallPlan::kEventRecord && !is_captured) state.events.erase(event);
  is_active = !state.streams.empty();
  return is_captured && plan.role != CallPlan::kBeginCapture;
}

}  // namespace gputap::backends::captures
