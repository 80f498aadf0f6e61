// What every back end needs of the process that it is in.
#pragma once

#include <unistd.h>

#include <string>
#include <string_view>
#include <vector>

#include "wire/backend.h"

namespace gputap::backends {

constexpr uint64_t kSecond = 1'000'000'000;

extern const Host* host;

// The paths of the loaded libraries whose names begin so.
std::vector<std::string> loaded(std::string_view prefix);
// Threads that start in this function's library are the tool's.
void claim_threads_of(const void* function);

inline bool starts(std::string_view text, std::string_view prefix) {
  return text.rfind(prefix, 0) == 0;
}

// A runtime calls back during exit, after destructors have run. So nothing here has one.
template <class State>
State& forever() {
  static State* state = new State;
  return *state;
}

inline wire::TextId intern(const char* text) {
  return text ? host->intern(text, std::strlen(text)) : 0;
}

template <class Condition>
bool wait_until(Condition is_met, uint64_t timeout, uint64_t period = kSecond / 1000) {
  for (const uint64_t deadline = host->now() + timeout; !is_met(); usleep(period / 1000))
    if (host->now() > deadline) return false;
  return true;
}

}  // namespace gputap::backends
