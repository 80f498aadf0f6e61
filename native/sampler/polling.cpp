#include <algorithm>

#include "sampler/clock.h"
#include "sampler/target.h"

namespace gputap::sampler {
namespace {

// Threads that have not run for this long are polled in turns, so that hundreds cost little.
constexpr uint64_t kQuietNs = kSecond / 2, kQuietPollsPerSecond = 2000;
// A wait is written in pieces no longer than this, so that a kill loses little.
constexpr uint64_t kLongestPieceNs = kSecond / 2;
constexpr uint64_t kListingPeriodNs = kSecond / 4;

bool is_same_place(const Sample& a, const Sample& b) {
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
  for (const auto& subscription : std::exchange(of_ended_threads_, {})) {
    count_lost(*subscription);
    for (const uint64_t id : subscription->ids) event_ids_.erase(id);
  }
  if (has_lost_records_) count_lost();
  const uint64_t time = now();
  if (time >= next_listing_ || tasks_.count_hint() != count_hint_) find_threads(time);
  if (time >= next_survey_) survey(time);

  // In the order of ids, from after the last quiet thread that had its turn.
  std::vector<int> order;
  for (const auto& [tid, thread] : threads_) order.push_back(tid);
  std::rotate(order.begin(), std::upper_bound(order.begin(), order.end(), last_quiet_),
              order.end());
  uint64_t turns = 1 + kQuietPollsPerSecond * interval_ns / kSecond;
  has_unsampled_threads_ = false;
  for (const int tid : order) {
    Thread& thread = threads_[tid];
    has_unsampled_threads_ |= !thread.has_events;
    if (thread.moved + kQuietNs < time) {
      if (!turns) continue;
      --turns, last_quiet_ = tid;
    }
    // Perf's record of the end is on its way, behind the thread's last samples.
    const bool is_gone = !poll_thread(tid, thread, interval_ns);
    if (is_gone && (!thread.has_events || thread.polled + kSecond < time)) end(tid, thread.polled);
  }
}

void Target::find_threads(uint64_t time) {
  count_hint_ = tasks_.count_hint();
  next_listing_ = time + kListingPeriodNs;
  if (is_inherited_ && !has_unsampled_threads_ && !has_lost_records_) return;
  for (const int tid : tasks_.list()) {
    if (threads_.count(tid) || !tasks_.status(tid)) continue;
    Thread& thread = meet(tid, 0);
    if (is_inherited_)
      thread.has_events = !has_unsampled_threads_;
    else
      subscribe(tid, thread);
  }
}

// Often at first, when a program is still loading its libraries.
void Target::survey(uint64_t time) {
  next_survey_ = time + std::clamp((time - started_) / 8, kMillisecond, kSecond);
  const bool has_lost_records = std::exchange(has_lost_records_, false);
  if (threads_.empty()) return;
  const int tid = threads_.begin()->first;
  if (std::string image = tasks_.image(tid); !image.empty() && image != image_) {
    image_ = std::move(image);
    interpreter_.forget();
  }
  if (has_lost_records || has_unsampled_threads_) unwinder_.read_mappings(tid);
  if (!interpreter_.is_found())
    if (const std::string why_not = interpreter_.search(pid_); !why_not.empty())
      output.note("the process has no Python frames in its samples: " + why_not);
}

// False if the thread is gone.
bool Target::poll_thread(int tid, Thread& thread, uint64_t interval_ns) {
  const uint64_t time = now();
  const Schedule schedule = tasks_.schedule(tid);
  uint64_t elapsed = time - thread.polled;
  if (!thread.is_waiting || !schedule.is_still(thread.schedule)) {
    const std::optional<Status> status = tasks_.status(tid);
    if (!status) return false;
    thread.name = status->name;
    const Schedule before = std::exchange(thread.schedule, schedule);
    if (thread.has_events && schedule.queued_ns > before.queued_ns)
      thread.queued_ns += schedule.queued_ns - before.queued_ns;
    // A quiet thread was woken some time since its last turn.
    if (thread.is_waiting && thread.moved + kQuietNs < time && elapsed > 2 * interval_ns) {
      const uint64_t busy = schedule.running_ns - before.running_ns;
      thread.wait.weight_ns += elapsed - std::clamp(busy, interval_ns, elapsed);
      elapsed = interval_ns;
    }
    if (schedule.turns || status->is_runnable) thread.moved = time;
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
      thread.is_waiting = true, elapsed = 0;
    }
  }
  thread.polled = time;
  if (thread.is_waiting && thread.wait.time) thread.wait.weight_ns += elapsed;
  if (thread.wait.weight_ns >= kLongestPieceNs) {
    write_wait(thread);
    thread.wait.time = time;
    // Python may have been found since, or have come to know this thread.
    if (thread.wait.python.empty() && interpreter_.is_found()) thread.schedule.turns = 0;
  }
  if (thread.queued_since + kLongestPieceNs < time) write_queued(thread);
  return true;
}

// The kernel gives only two registers of a thread that waits. Its stack holds still, though.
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
  if (thread.schedule.turns && !tasks_.schedule(tid).is_still(thread.schedule))
    sample_ = {sample_.time, 0, sample_.flags & (Flags::kHasGil | Flags::kWantsGil), {}, {}};
  thread.is_waiting = true;
  if (thread.wait.weight_ns && is_same_place(thread.wait, sample_)) return;
  write_wait(thread);
  std::swap(thread.wait, sample_);
}

void Target::write_wait(Thread& thread) {
  if (thread.wait.weight_ns) output.add(thread.own_id, thread.wait);
  thread.wait.weight_ns = 0;
}

void Target::write_queued(Thread& thread) {
  if (thread.queued_ns < kMillisecond) return;
  // Dated when it was last seen, since its birth may be before the registry's date for it.
  output.add(thread.own_id,
             {thread.polled, std::exchange(thread.queued_ns, 0), Flags::kIsQueued, {}, {}});
  thread.queued_since = thread.polled;
}

}  // namespace gputap::sampler
