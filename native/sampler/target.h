// One process that is sampled. Perf events tell where its threads run (target.cpp); polling /proc
// tells where they wait, and is the fallback for threads that have no events (polling.cpp).
#pragma once

#include <unordered_set>

#include "sampler/events.h"
#include "sampler/interpreter.h"
#include "sampler/output.h"
#include "sampler/stack_consistency.h"
#include "sampler/tasks.h"

namespace gputap::sampler {

class Target {
 public:
  Target(int pid, Events& events, unwind::CodeFiles& files, Output output);

  bool owns(uint64_t event) const { return event_ids_.count(event); }
  void handle(const Record& record);
  bool writes_to(const RingBuffer* ring) const;
  // One of its rings was full, or says that records were dropped. They may be another process's.
  void on_full_ring();
  void on_lost_record(const Record& record, bool is_only_writer);
  // Call about every `interval_ns`, while no record is being processed.
  void poll(uint64_t interval_ns);
  bool has_unsampled_threads() const { return has_unsampled_threads_; }
  bool has_python() const { return interpreter_.is_found(); }
  // Writes what is still open.
  void finish();

  Output output;

 private:
  struct Thread {
    int own_id;
    std::string name;
    uint64_t created_ns = 0;  // zero if before sampling began
    bool has_events = false;
    std::unique_ptr<Subscription> subscription;  // unless it is inherited
    // A thread created while we opened events may have both its own and its parent's.
    std::unordered_map<const RingBuffer*, uint64_t> event_by_ring;

    SchedStat schedstat;
    uint64_t polled_ns = 0, last_ran_ns = 0;
    uint64_t queued_ns = 0, queued_since = 0;
    bool is_waiting = false;
    Sample wait;  // its weight grows while the stack stays the same
  };

  void subscribe_all();
  void subscribe(int tid, Thread& thread);
  Thread& add_thread(int tid, uint64_t created_ns);
  void end(int tid, uint64_t time);
  void rescan_after_loss();
  void count_lost();
  void count_lost(Subscription& subscription);
  void handle_sample(const Record& record);
  void read_python(int tid, const Thread& thread, unwind::Memory& sampled);
  bool is_running_or_wants_gil(int tid, const Thread& thread);

  void rescan(uint64_t time);
  void find_threads(uint64_t time);
  bool poll_thread(int tid, Thread& thread, uint64_t interval_ns);
  void read_wait(int tid, Thread& thread);
  void write_wait(Thread& thread);
  void write_queued(Thread& thread);

  const int pid_;
  Events& events_;
  Tasks tasks_;
  unwind::Unwinder unwinder_;
  Interpreter interpreter_;
  const uint64_t started_;
  std::string image_;

  bool is_inherited_ = false, has_unsampled_threads_ = false, has_lost_records_ = false;
  std::vector<std::unique_ptr<Subscription>> inherited_, retired_;
  std::unordered_set<uint64_t> event_ids_;
  std::map<int, Thread> threads_;

  uint64_t next_rescan_ = 0, next_listing_ = 0, count_hint_ = 0;
  int last_idle_ = 0;
  Sample sample_;
  LiveStack before_, after_;
};

}  // namespace gputap::sampler
