// Opens perf events within the limits on descriptors and on locked memory.
//
// An event that new threads inherit must be bound to one CPU, so it takes threads x CPUs
// descriptors; those of all processes write into one ring buffer for each CPU. Where that is too
// many, each thread gets one event with a ring of its own, when we learn of it.
#pragma once

#include <optional>
#include <set>

#include "sampler/ring_buffer.h"

namespace gputap::sampler {

class Events;

// The perf events of one thread, which its descendants may inherit. The destructor closes them.
class Subscription {
 public:
  explicit Subscription(Events& events) : events_(events) {}
  ~Subscription();

  bool writes_to(const RingBuffer* ring) const;
  // The records that the kernel has dropped since the last call, if it `counts_lost`.
  uint64_t take_lost();

  std::vector<uint64_t> ids;

 private:
  friend class Events;
  Events& events_;
  std::vector<Descriptor> descriptors_;
  std::unique_ptr<RingBuffer> ring_;
  uint64_t lost_ = 0;
};

class Events {
 public:
  // Each ring is added to `epoll`.
  Events(uint64_t period_ns, int epoll);

  // Why the kernel refuses even an event on our own process, or zero.
  int open_error() const { return open_error_; }
  bool samples_kernel() const { return !attributes_.exclude_kernel; }
  bool counts_lost() const { return attributes_.read_format; }
  // Otherwise only when a ring is half full.
  bool wakes_for_each() const { return attributes_.wakeup_events; }
  uint64_t period_ns() const { return attributes_.sample_period; }

  // Call it before subscribing. It raises our limit on descriptors.
  bool can_inherit(size_t threads);
  // Null with errno set if it is refused.
  std::unique_ptr<Subscription> subscribe(int tid, bool is_inherited);

  // All records until now, in time order. They stay valid until `release`.
  const std::vector<Record>& take();
  // Returns the rings that have had no room for a sample.
  std::vector<const RingBuffer*> release();

 private:
  friend class Subscription;

  void probe();
  void make_shared_rings();
  bool map_shared_rings(size_t size);
  void watch(RingBuffer& ring);
  size_t wanted_ring_size() const;

  perf_event_attr attributes_{};
  int epoll_;
  int open_error_ = 0;
  size_t spare_descriptors_ = 0;
  bool has_raised_limit_ = false, has_tried_sharing_ = false;
  std::vector<std::pair<int, std::unique_ptr<RingBuffer>>> by_cpu_;
  std::set<RingBuffer*> rings_;
  std::vector<Record> records_;
};

}  // namespace gputap::sampler
