#include <algorithm>

#include "sampler/clock.h"
#include "sampler/target.h"

namespace gputap::sampler {
namespace {

// Threads that have not run for this long are polled round-robin, so that hundreds cost little.
constexpr uint64_t kIdleAfterNs = kSecond / 2, kIdlePollsPerSecond = 2000;
// A wait is written in slices no longer than this, so that a kill loses little.
constexpr uint64_t kMaxSliceNs = kSecond / 2;
constexpr uint64_t kListingPeriodNs = kSecond / 4;

bool has_same_stack(const Sample& a, const Sample& b) {
  const auto same_native = [](const unwind::Frame& x, const unwind::Frame& y) {
    return x.file == y.file && x.address == y.address;
  };
  const auto same_python = [](const pystack::Frame& x, const pystack::Frame& y) {
    return x.function == y.function && x.line == y.line;
  };
  const auto &first = a.native.frames, &second = b.native.frames;
  return a.flags == b.flags &&
         std::equal(first.begin(), first.end(), second.begin(), second.end(), same_native) &&
         std::equal(a.python.begin(), a.python.end(), b.python.begin(), b.python.end(),
                    same_python);
}

}  // namespace

void Target::poll(uint64_t interval_ns) {
  for (const auto& subscription : std::exchange(retired_, {})) {
    count_lost(*subscription);
    for (const uint64_t id : subscription->ids) event_ids_.erase(id);
  }
  if (has_lost_records_) count_lost();
  const uint64_t time = now();
  if (time >= next_listing_ || tasks_.count_hint() != count_hint_) find_threads(time);
  if (time >= next_rescan_) rescan(time);

  // In the order of ids, starting after the idle thread that was polled last.
  std::vector<int> order;
  for (const auto& [tid, thread] : threads_) order.push_back(tid);
  std::rotate(order.begin(), std::upper_bound(order.begin(), order.end(), last_idle_), order.end());
  uint64_t budget = 1 + kIdlePollsPerSecond * interval_ns / kSecond;
  has_unsampled_threads_ = false;
  for (const int tid : order) {
    Thread& thread = threads_[tid];
    has_unsampled_threads_ |= !thread.has_events;
    if (thread.last_ran_ns + kIdleAfterNs < time) {
      if (!budget) continue;
      --budget;
      last_idle_ = tid;
    }
    // PERF_RECORD_EXIT will follow the thread's last samples.
    const bool is_gone = !poll_thread(tid, thread, interval_ns);
    if (is_gone && (!thread.has_events || thread.polled_ns + kSecond < time))
      end(tid, thread.polled_ns);
  }
}

void Target::find_threads(uint64_t time) {
  count_hint_ = tasks_.count_hint();
  next_listing_ = time + kListingPeriodNs;
  if (is_inherited_ && !has_unsampled_threads_ && !has_lost_records_) return;
  for (const int tid : tasks_.list()) {
    if (threads_.count(tid) || !tasks_.status(tid)) continue;
    Thread& thread = add_thread(tid, 0);
    if (is_inherited_)
      thread.has_events = !has_unsampled_threads_;
    else
      subscribe(tid, thread);
  }
}

// Often at first, when a program is still loading its libraries.
void Target::rescan(uint64_t time) {
  next_rescan_ = time + std::clamp((time - started_) / 8, kMillisecond, kSecond);
  const bool has_lost_records = std::exchange(has_lost_records_, false);
  if (threads_.empty()) return;
  const int tid = threads_.begin()->first;
  if (std::string image = tasks_.image(tid); !image.empty() && image != image_) {
    image_ = std::move(image);
    interpreter_.reset();
  }
  if (has_lost_records || has_unsampled_threads_) unwinder_.read_mappings(tid);
  if (!interpreter_.is_found())
    if (const std::string reason = interpreter_.search(pid_); !reason.empty())
      output.note("the process has no Python frames in its samples: " + reason);
}

// False if the thread is gone.
bool Target::poll_thread(int tid, Thread& thread, uint64_t interval_ns) {
  const uint64_t time = now();
  const SchedStat schedstat = tasks_.schedstat(tid);
  uint64_t elapsed = time - thread.polled_ns;
  if (!thread.is_waiting || !schedstat.is_unchanged(thread.schedstat)) {
    const std::optional<Status> status = tasks_.status(tid);
    if (!status) return false;
    thread.name = status->name;
    const SchedStat before = std::exchange(thread.schedstat, schedstat);
    if (thread.has_events && schedstat.queued_ns > before.queued_ns)
      thread.queued_ns += schedstat.queued_ns - before.queued_ns;
    // An idle thread woke at some time since it was last polled.
    if (thread.is_waiting && thread.last_ran_ns + kIdleAfterNs < time &&
        elapsed > 2 * interval_ns) {
      const uint64_t busy = schedstat.running_ns - before.running_ns;
      thread.wait.weight_ns += elapsed - std::clamp(busy, interval_ns, elapsed);
      elapsed = interval_ns;
    }
    if (schedstat.timeslices || status->is_runnable) thread.last_ran_ns = time;
    thread.is_waiting = false;
    if (status->is_runnable) {
      write_wait(thread);
      if (!thread.has_events) {
        sample_ = {time, elapsed, Flags::kIsRunning, {}, {}};
        interpreter_.read(thread.own_id, sample_);
        output.add(thread.own_id, sample_);
      }
    } else if (thread.name.rfind("gputap-", 0) != 0) {
      read_wait(tid, thread);
    } else {
      thread.is_waiting = true;
      elapsed = 0;
    }
  }
  thread.polled_ns = time;
  if (thread.is_waiting && thread.wait.time) thread.wait.weight_ns += elapsed;
  if (thread.wait.weight_ns >= kMaxSliceNs) {
    write_wait(thread);
    thread.wait.time = time;
    // Python may have been found since, or this thread may have got a thread state.
    if (thread.wait.python.empty() && interpreter_.is_found()) thread.schedstat.timeslices = 0;
  }
  if (thread.queued_since + kMaxSliceNs < time) write_queued(thread);
  return true;
}

// The kernel gives only two registers of a thread that waits. Its stack does not change, though.
void Target::read_wait(int tid, Thread& thread) {
  sample_ = {now(), 0, Flags::kCallersAgree | Flags::kLeafAgrees, {}, {}};
  const std::optional<Blocked> blocked = tasks_.blocked(tid);
  interpreter_.read(thread.own_id, sample_);
  if (blocked) {
    unwind::Registers registers;
    registers.set(unwind::kStackPointer, blocked->stack_pointer);
    registers.set(unwind::kProgramCounter, blocked->program_counter);
    unwind::LiveMemory memory(tid);
    unwinder_.unwind(tid, registers, memory, &sample_.native);
    if (interpreter_.is_gil(thread.own_id, blocked->futex)) sample_.flags |= Flags::kWantsGil;
  }
  // If it woke meanwhile, the time is still a wait, at a place that we do not know.
  if (thread.schedstat.timeslices && !tasks_.schedstat(tid).is_unchanged(thread.schedstat))
    sample_ = {sample_.time, 0, sample_.flags & (Flags::kHasGil | Flags::kWantsGil), {}, {}};
  thread.is_waiting = true;
  if (thread.wait.weight_ns && has_same_stack(thread.wait, sample_)) return;
  write_wait(thread);
  std::swap(thread.wait, sample_);
}

void Target::write_wait(Thread& thread) {
  if (thread.wait.weight_ns) output.add(thread.own_id, thread.wait);
  thread.wait.weight_ns = 0;
}

void Target::write_queued(Thread& thread) {
  if (thread.queued_ns < kMillisecond) return;
  // Timestamped at the last poll, since its creation may precede the thread registry's start time.
  output.add(thread.own_id,
             {thread.polled_ns, std::exchange(thread.queued_ns, 0), Flags::kIsQueued, {}, {}});
  thread.queued_since = thread.polled_ns;
}

}  // namespace gputap::sampler
