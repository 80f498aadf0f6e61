// The state machine of our use of CUPTI. It calls nothing: controller.cpp performs its actions.
// docs/design-cuda.md has the diagram, and the measurement behind each rule.
#pragma once

#include <cstdint>

namespace gputap::cuda::life_cycle {

enum class State : uint8_t {
  kDetached,    // CUPTI was never initialized, or has been finalized
  kPaused,      // subscribed, and recording nothing
  kTracing,     // recording
  kRestarting,  // recording, until a safe point at which cuptiFinalize can free CUPTI's memory
  kSuspending,  // in a long pause, until a safe point at which to finalize
  kDetaching,   // the recording is over, and the teardown waits for a safe point
  kDormant,     // unsubscribed but not finalized, so launches stay slower
  kYielded,     // another subscriber has CUPTI
  kFailed,      // CUPTI reported a fatal error, and finalized itself
  kExited,      // the program is exiting
};

// Of the activity kinds that instrument GPU work: kernels, copies and memsets.
enum class Activity : uint8_t {
  kDisabled,
  kEnabled,
  kGraphTraced,  // enabled, and must stay so until cuptiFinalize
};

// Each forbids cuptiFinalize for the rest of the program's life.
enum Hazard : uint8_t {
  kGraphRanUntraced = 1 << 0,  // a traced graph may have been launched with activity disabled
  kCallMiscounted = 1 << 1,    // see subscriber.h
  kOtherClient = 1 << 2,       // another tool has used the Activity API
  kUnfinishedWork = 1 << 3,    // cuptiFinalize would wait for work whose end we can no longer see
  kBusyThreads = 1 << 4,       // the program never became quiescent
  kUnsubscribed = 1 << 5,      // calls that straddled cuptiUnsubscribe may be miscounted
};

struct Status {
  State state = State::kDetached;
  Activity activity = Activity::kDisabled;
  bool is_sampling = false;
  uint8_t hazards = 0;
};

enum class Event : uint8_t {
  // From the agent.
  kSubscribe,
  kStart,
  kPause,
  kFinish,
  kExit,
  kFinalizeDue,  // a pause has lasted, or a flight recording has grown CUPTI
  // From a safe point: the exit callback of a launch or a synchronization, outside any capture.
  kSamplingEnabled,
  kSamplingDisabled,
  kQuiescent,  // other threads are parked, and the GPU has finished all traced work
  kNeverQuiescent,
  // Observed at any time.
  kGraphTraced,
  kCallMiscounted,
  kWorkUnfinished,
  kActivityTaken,
  kOtherSubscriber,
  kFatalError,
  kCount,
};

// They are performed in this order.
enum Action : uint8_t {
  kCuptiSubscribe = 1 << 0,
  kStartCollectors = 1 << 1,
  kStopCollectors = 1 << 2,
  kActivityDisable = 1 << 3,
  kCuptiUnsubscribe = 1 << 4,
  kCuptiFinalize = 1 << 5,
};

struct Transition {
  Status next;
  uint8_t actions;
};

// An event that means nothing in this status changes nothing.
Transition transition(Status status, Event event);

bool is_subscribed(State state);
bool is_recording(State state);
bool awaits_quiescence(State state);

// What the user is told once a recording has finished. Null if nothing of CUPTI remains.
const char* what_remains(const Status& status);

}  // namespace gputap::cuda::life_cycle
