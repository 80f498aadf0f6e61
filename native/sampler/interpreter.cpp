#include "sampler/interpreter.h"

#include "sampler/clock.h"

namespace gputap::sampler {

constexpr int kTries = 3;

std::string Interpreter::search(int pid) {
  std::string reason;
  process_ = pystack::Process::find(pid, reason);
  return reason;
}

void Interpreter::reset() {
  if (process_) before_exec_.push_back(std::move(process_));
  threads_.clear();
}

// Every sample of a thread with no Python asks for this, so it is limited to 5% of our time.
bool Interpreter::list_threads() {
  const uint64_t start = now();
  if (start < next_listing_) return false;
  threads_.clear();
  for (const pystack::Thread& thread : process_->threads()) threads_[thread.tid] = thread;
  next_listing_ = start + std::min((now() - start) * 20, 50 * kMillisecond);
  return true;
}

void Interpreter::read(int own_tid, Sample& sample) {
  sample.python.clear();
  if (!process_) return;
  const auto read_known = [&] {
    const auto found = threads_.find(own_tid);
    for (int tries = 0; found != threads_.end() && tries < kTries; ++tries) {
      if (!process_->stack(found->second, sample.python)) continue;
      if (!process_->holds_gil(found->second)) return true;
      sample.flags |= Flags::kHoldsGil;
      if (process_->is_collecting(found->second)) sample.flags |= Flags::kCollectsGarbage;
      return true;
    }
    return false;
  };
  if (!process_->layout().is_free_threaded) sample.flags |= Flags::kHasGil;
  if (read_known()) return;
  const bool was_known = threads_.count(own_tid);
  const bool is_missed = list_threads() ? threads_.count(own_tid) && !read_known() : was_known;
  if (is_missed) sample.flags |= Flags::kPythonMissed;
}

bool Interpreter::is_gil(int own_tid, uint64_t futex) {
  const auto found = threads_.find(own_tid);
  return futex && found != threads_.end() &&
         futex - process_->gil_of(found->second) < process_->layout().gil.size;
}

}  // namespace gputap::sampler
