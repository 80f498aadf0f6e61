// Walks every sequence of events, of any length, through the life cycle. Beside it runs a model of
// CUPTI that sees only the events and the actions. Prints each broken rule with a way to reach it.
#include <cstdio>
#include <deque>
#include <set>
#include <string>
#include <tuple>

#include "cuda/life_cycle.h"

using namespace gputap::cuda::life_cycle;

namespace {

struct World {
  Status status;
  bool is_initialized = false, is_subscribed = false, is_collecting = false;
  bool is_activity_on = false, has_traced_graph = false, is_finalize_fatal = false;

  auto key() const {
    return std::tuple(status.state, status.activity, status.is_sampling, status.hazards,
                      is_initialized, is_subscribed, is_collecting, is_activity_on,
                      has_traced_graph, is_finalize_fatal);
  }
};

int failures;

void require(bool holds, const char* rule, const std::string& path) {
  if (!holds && ++failures < 10) std::printf("%s, after events%s\n", rule, path.c_str());
}

void turn_activity_off(World& world) {
  world.is_activity_on = false;
  world.is_finalize_fatal |= world.has_traced_graph;  // The program may launch it at any time.
}

void see(World& world, Event event) {
  if (event == Event::kGraphTraced) world.has_traced_graph = true;
  if (event == Event::kGraphTraced && !world.is_activity_on) world.is_finalize_fatal = true;
  if (event == Event::kCallMiscounted || event == Event::kWorkUnfinished ||
      event == Event::kActivityTaken)
    world.is_finalize_fatal = true;
  if (event == Event::kActivityTaken) turn_activity_off(world);
  if (event == Event::kFatalError && world.is_subscribed) {
    turn_activity_off(world);
    world.is_subscribed = world.is_collecting = false;
  }
}

World after(World world, Event event, const std::string& path) {
  if (world.status.state == State::kExited) {
    require(!transition(world.status, event).actions, "CUPTI was called during the exit", path);
    return world;
  }
  const auto [next, actions] = transition(world.status, event);
  see(world, event);
  if (actions & kCuptiSubscribe) world.is_subscribed = world.is_initialized = true;
  require(!actions || world.is_subscribed, "CUPTI was used with no subscriber", path);
  if (actions & kStartCollectors) {
    require(!world.is_collecting, "the collectors were started twice", path);
    world.is_collecting = world.is_activity_on = true;
  }
  if (actions & kStopCollectors) world.is_collecting = false;
  if (actions & kActivityDisable) {
    const bool had_no_choice = event == Event::kNeverQuiescent || world.is_finalize_fatal;
    require(!world.has_traced_graph || had_no_choice, "a graph lost its speed needlessly", path);
    require(!next.is_sampling, "activity was disabled under PC sampling", path);
    turn_activity_off(world);
  }
  if (actions & kCuptiUnsubscribe) {
    world.is_subscribed = false;
    world.is_finalize_fatal = true;
    turn_activity_off(world);
  }
  if (actions & kCuptiFinalize) {
    require(event == Event::kQuiescent, "it was finalized under running threads", path);
    require(!world.is_finalize_fatal && !next.hazards, "it was finalized under a hazard", path);
    require(!world.status.is_sampling && !world.is_collecting, "it was finalized in use", path);
    world = {};
  }
  world.status = next;
  if (next.state != State::kExited)
    require(world.is_collecting == is_recording(next.state), "the state hides a collector", path);
  return world;
}

// However the recording ends from here, CUPTI is gone or the user is told.
void check_endings(const World& world, const std::string& path) {
  if (world.status.state == State::kExited) return;
  const World finished = after(world, Event::kFinish, path);
  require(!finished.is_initialized || what_remains(finished.status), "it stays unannounced", path);
  const World stopped = after(finished, Event::kSamplingDisabled, path);
  for (const Event last : {Event::kQuiescent, Event::kNeverQuiescent}) {
    const World ended = after(after(stopped, last, path), last, path);
    require(!ended.is_subscribed, "it stays subscribed", path);
    require(!ended.is_initialized || what_remains(ended.status), "it stays unannounced", path);
    if (last == Event::kQuiescent && !world.status.hazards && world.is_subscribed)
      require(!ended.is_initialized, "it was not finalized, though it could be", path);
  }
}

}  // namespace

int main() {
  std::set<decltype(World().key())> seen{World().key()};
  std::set<State> states;
  for (std::deque<std::pair<World, std::string>> queue(1); !queue.empty(); queue.pop_front()) {
    const auto [world, path] = queue.front();
    states.insert(world.status.state);
    check_endings(world, path);
    for (int event = 0; event < int(Event::kCount); ++event) {
      const std::string longer = path + ' ' + std::to_string(event);
      const World next = after(world, Event(event), longer);
      if (seen.insert(next.key()).second) queue.emplace_back(next, longer);
    }
  }
  require(states.size() == size_t(State::kExited) + 1, "a state cannot be reached", "");
  std::printf("%zu combinations, %d failures\n", seen.size(), failures);
  return failures > 0;
}
