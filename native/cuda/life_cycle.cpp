#include "cuda/life_cycle.h"

namespace gputap::cuda::life_cycle {
namespace {

// Each method is one step of a transition.
struct Builder {
  Status status;
  uint8_t actions = 0;

  bool is(State state) const { return status.state == state; }
  bool has_traced_graph() const { return status.activity == Activity::kGraphTraced; }

  void subscribe() {
    if (is_recording(status.state) || is(State::kSuspending)) return;
    actions |= kCuptiSubscribe;
    status.state = State::kPaused;
  }

  void start() {
    if (!is(State::kPaused) && !is(State::kSuspending)) return;
    actions |= kStartCollectors;
    status.state = State::kTracing;
    if (!has_traced_graph()) status.activity = Activity::kEnabled;
  }

  void stop(State next) {
    if (is_recording(status.state)) actions |= kStopCollectors;
    status.state = next;
  }

  void lose_activity() {
    if (has_traced_graph()) status.hazards |= kGraphRanUntraced;
    status.activity = Activity::kDisabled;
  }

  void disable_activity() {
    if (status.activity != Activity::kDisabled) actions |= kActivityDisable;
    lose_activity();
  }

  void unsubscribe(State next) {
    stop(next);
    actions |= kCuptiUnsubscribe;
    status.hazards |= kUnsubscribed;
  }

  void become_dormant() {
    disable_activity();
    unsubscribe(State::kDormant);
  }

  // With no graph it takes two events, since a first graph can be traced while activity is
  // disabled.
  void finalize() {
    if (status.activity == Activity::kEnabled) return disable_activity();
    stop(State::kDetached);
    actions |= kCuptiFinalize;
    status.activity = Activity::kDisabled;
  }

  void request_finalize() {
    if (!has_traced_graph() || status.is_sampling) return;
    if (is(State::kTracing) && !status.hazards) status.state = State::kRestarting;
    if (is(State::kPaused)) status.state = State::kSuspending;
  }

  void tear_down(bool is_quiescent) {
    if (!awaits_quiescence(status.state) || status.is_sampling) return;
    if (is_quiescent && !status.hazards) return finalize();
    if (is(State::kRestarting)) {
      status.state = State::kTracing;
      return;
    }
    if (!is_quiescent) status.hazards |= kBusyThreads;
    if (is(State::kDetaching)) return become_dormant();
    disable_activity();
    status.state = State::kPaused;
  }

  // The other tool may finalize CUPTI itself, so a traced graph keeps its activity enabled.
  void yield() {
    if (!is_subscribed(status.state)) return;
    if (has_traced_graph())
      lose_activity();
    else
      disable_activity();
    unsubscribe(State::kYielded);
    status.is_sampling = false;
  }

  void fail() {
    if (!is_subscribed(status.state)) return;
    lose_activity();
    status.state = State::kFailed;
    status.is_sampling = false;
  }

  void see_traced_graph() {
    if (status.activity == Activity::kDisabled)
      status.hazards |= kGraphRanUntraced;
    else
      status.activity = Activity::kGraphTraced;
  }

  // Gives back at once what needs no safe point. While PC sampling is on, activity could not be
  // enabled again; and disabling it under a running graph gives its kernels false times.
  void release_early() {
    if (status.is_sampling || has_traced_graph()) return;
    if (is(State::kPaused)) disable_activity();
    if (is(State::kDetaching) && status.hazards) become_dormant();
  }

  void handle(Event event) {
    switch (event) {
      case Event::kSubscribe:
        return subscribe();
      case Event::kStart:
        return start();
      case Event::kPause:
        if (is_recording(status.state) || is(State::kSuspending)) stop(State::kPaused);
        return;
      case Event::kFinish:
        if (is_subscribed(status.state)) stop(State::kDetaching);
        return;
      case Event::kExit:
        status.state = State::kExited;
        return;
      case Event::kFinalizeDue:
        return request_finalize();
      case Event::kSamplingEnabled:
        status.is_sampling |= is_recording(status.state);
        return;
      case Event::kSamplingDisabled:
        status.is_sampling = false;
        return;
      case Event::kQuiescent:
        return tear_down(true);
      case Event::kNeverQuiescent:
        return tear_down(false);
      case Event::kGraphTraced:
        return see_traced_graph();
      case Event::kCallMiscounted:
        status.hazards |= kCallMiscounted;
        return;
      case Event::kWorkUnfinished:
        status.hazards |= kUnfinishedWork;
        return;
      case Event::kActivityTaken:
        status.hazards |= kOtherClient;
        return lose_activity();
      case Event::kOtherSubscriber:
        return yield();
      case Event::kFatalError:
        return fail();
      case Event::kCount:
        return;
    }
  }
};

#define GPUTAP_DORMANT(cause)                                                                    \
  "CUPTI stays dormant, because " cause                                                          \
  ". Until the program ends, a launch takes about 1 us longer and a graph node 0.3 us: 10% of a" \
  " decode step on an H100, and under 0.1% of a GPU-bound job"

const char* why_dormant(uint8_t hazards) {
  if (hazards & kOtherClient)
    return "CUPTI stays on, because another profiler in the program uses it";
  if (hazards & kCallMiscounted)
    return GPUTAP_DORMANT(
        "a CUDA call was under way as its callback was enabled or disabled, now or earlier, and "
        "cuptiFinalize could then corrupt the program's memory");
  if (hazards & kUnfinishedWork)
    return GPUTAP_DORMANT(
        "GPU work had not ended, now or earlier, and cuptiFinalize would make the program wait "
        "for it");
  if (hazards & kBusyThreads)
    return GPUTAP_DORMANT(
        "other threads or the GPU never became idle, now or earlier, and cuptiFinalize under "
        "them can kill the program");
  return GPUTAP_DORMANT(
      "it was disabled earlier without being finalized, and cuptiFinalize could now kill the "
      "program");
}

}  // namespace

Transition transition(Status status, Event event) {
  if (status.state == State::kExited) return {status, 0};
  Builder builder{status};
  builder.handle(event);
  builder.release_early();
  return {builder.status, builder.actions};
}

bool is_recording(State state) { return state == State::kTracing || state == State::kRestarting; }

bool awaits_quiescence(State state) {
  return state == State::kRestarting || state == State::kSuspending || state == State::kDetaching;
}

bool is_subscribed(State state) {
  return state == State::kPaused || state == State::kTracing || awaits_quiescence(state);
}

const char* what_remains(const Status& status) {
  switch (status.state) {
    case State::kDetaching:
      if (status.hazards) return why_dormant(status.hazards);
      return "CUPTI is finalized at the program's next CUDA work, which had not come yet. Until "
             "then it stays loaded";
    case State::kDormant:
      return why_dormant(status.hazards);
    case State::kYielded:
      return "CUPTI stays on, because another profiler in the program subscribed to it";
    case State::kFailed:
      return "CUPTI shut itself down after a fatal error";
    default:
      return nullptr;
  }
}

}  // namespace gputap::cuda::life_cycle
