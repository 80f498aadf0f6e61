// Runs the stub on a thread that is at a safe point, to start the thread that loads the agent.
#pragma once

#include "inject/image.h"
#include "inject/tracee.h"

namespace gputap::inject {

// The stub's progress, as in stub_x86_64.S.
enum Status : uint32_t { kIdle, kLoading, kLoaded, kLoadFailed, kNoThread };

// The stub for one process, with the addresses of its code and its status.
class Stub {
 public:
  Stub(const Image& image, const Memory& memory, const std::string& agent_path);

  // Whether it reached pthread_create. Either way the thread is left as it was found.
  bool run(Tracee& tracee, Memory& memory) const;
  Status status(const Memory& memory) const;
  std::string failure(const Memory& memory) const;

 private:
  uint64_t address_of(const char* label) const;
  bool trace_to_end(Tracee& tracee, const Registers& original) const;

  std::string code_;
  uint64_t code_address_ = 0, status_ = 0;
};

}  // namespace gputap::inject
