// HIP's batches of commands: the hook hears of a command once it has ended and its batch is closed.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>

namespace fake {

class Batches {
 public:
  using Report = std::function<void()>;

  // Returns the command's number on its stream.
  size_t add(const void* stream, bool is_kernel) {
    std::lock_guard lock(mutex_);
    Commands& its = streams_[stream];
    its.is_fence_dirty = is_kernel;
    if (++its.issued - its.closed >= kLargest) its.closed = its.issued;
    return its.issued;
  }

  void end(const void* stream, size_t number, Report report) {
    std::lock_guard lock(mutex_);
    Commands& its = streams_[stream];
    ++its.ended;
    its.reports.emplace_back(number, std::move(report));
    deliver(its);
  }

  void record_event(const void* stream) {
    std::lock_guard lock(mutex_);
    streams_[stream].is_fence_dirty = false;
  }

  // Both return whether the stream is idle. A query closes the batch only after a kernel.
  bool query(const void* stream) { return close(stream, false); }
  bool synchronize(const void* stream) { return close(stream, true); }

 private:
  static constexpr size_t kLargest = 1000;

  struct Commands {
    size_t issued = 0, closed = 0, ended = 0;
    bool is_fence_dirty = false;
    std::deque<std::pair<size_t, Report>> reports;
  };

  bool close(const void* stream, bool always) {
    std::lock_guard lock(mutex_);
    Commands& its = streams_[stream];
    if (always || its.is_fence_dirty) its.closed = its.issued;
    its.is_fence_dirty = false;
    deliver(its);
    return its.ended == its.issued;
  }

  static void deliver(Commands& its) {
    for (; !its.reports.empty() && its.reports[0].first <= its.closed; its.reports.pop_front())
      its.reports[0].second();
  }

  std::mutex mutex_;
  std::map<const void*, Commands> streams_;
};

}  // namespace fake
