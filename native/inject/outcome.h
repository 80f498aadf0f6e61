// How an injection ends. gputap/capture/attach/inject.py has the message for each code.
#pragma once

#include <chrono>
#include <string>

namespace gputap::inject {

// Thrown to end the program.
struct Outcome {
  const char* code;
  std::string detail = {};
};

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline Deadline after_ms(int milliseconds) {
  return Clock::now() + std::chrono::milliseconds(milliseconds);
}

// Empty if it cannot be read.
std::string read_proc(int pid, const std::string& name);

}  // namespace gputap::inject
