// The CPython interpreter of a process, if any. It may be loaded late, and is gone after an exec.
#pragma once

#include "sampler/sample.h"

namespace gputap::sampler {

class Interpreter {
 public:
  // Returns why its Python cannot be read, if it has one.
  std::string search(int pid);
  void reset();
  bool is_found() const { return process_ != nullptr; }

  // Sets the Python frames of `sample`, and its flags about them, the GIL and garbage collection.
  void read(int own_tid, Sample& sample);
  bool is_gil(int own_tid, uint64_t futex);

 private:
  bool list_threads();

  std::unique_ptr<pystack::Process> process_;
  // Samples that are not written yet point into these.
  std::vector<std::unique_ptr<pystack::Process>> before_exec_;
  std::unordered_map<int, pystack::Thread> threads_;
  uint64_t next_listing_ = 0;
};

}  // namespace gputap::sampler
