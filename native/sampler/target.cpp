#include "sampler/target.h"

#include <algorithm>

#include "sampler/clock.h"
#include "sampler/registers_x86_64.h"

namespace gputap::sampler {
namespace {

constexpr int kMaxListings = 8;
// Later than this, a thread that now waits may have gone far from where it ran.
constexpr uint64_t kPromptNs = kMillisecond / 5;
constexpr uint64_t kStaleNs = 100 * kMillisecond;

struct TaskRecord {
  perf_event_header header;
  int32_t pid, parent_pid, tid, parent_tid;
};

struct NameRecord {
  perf_event_header header;
  int32_t pid, tid;
  char name[16];
};

struct MapRecord {
  perf_event_header header;
  int32_t pid, tid;
  uint64_t start, size, offset, device, inode, generation;
  uint32_t protection, flags;
  char path[8];
};

template <class Body>
const Body& as(const Record& record) {
  return *reinterpret_cast<const Body*>(record.header);
}

std::string explain(int error) {
  if (error == EMFILE) return "too few descriptors for perf events; raise `ulimit -Hn`";
  if (error == ENOMEM) return "too little locked memory for perf events; raise `ulimit -l`";
  return std::string("perf events were refused: ") + std::strerror(error);
}

}  // namespace

Target::Target(int pid, Events& events, unwind::CodeFiles& files, Output out)
    : output(std::move(out)),
      pid_(pid),
      events_(events),
      tasks_(pid),
      unwinder_(files),
      started_(now()) {
  subscribe_all();
  if (!threads_.empty()) unwinder_.read_mappings(threads_.begin()->first);
  rescan(now());
}

void Target::subscribe_all() {
  is_inherited_ = events_.can_inherit(tasks_.list().size());
  // A thread that has no events yet may create another.
  for (int listing = 0; listing < kMaxListings; ++listing) {
    std::vector<std::pair<uint64_t, int>> found;
    for (const int tid : tasks_.list())
      if (const auto status = threads_.count(tid) ? std::nullopt : tasks_.status(tid))
        found.emplace_back(status->cpu_ticks, tid);
    if (found.empty()) break;
    // The busiest first, in case there is not enough for all.
    std::stable_sort(found.begin(), found.end(), [](auto a, auto b) { return a.first > b.first; });
    for (const auto& [ticks, tid] : found) subscribe(tid, add_thread(tid, 0));
  }
}

void Target::subscribe(int tid, Thread& thread) {
  std::unique_ptr<Subscription> subscription = events_.subscribe(tid, is_inherited_);
  thread.has_events = subscription != nullptr;
  if (!thread.has_events) {
    if (errno != ESRCH && !events_.open_error())
      output.lose("threads_without_native_stacks", explain(errno));
    return;
  }
  event_ids_.insert(subscription->ids.begin(), subscription->ids.end());
  if (is_inherited_)
    inherited_.push_back(std::move(subscription));
  else
    thread.subscription = std::move(subscription);
}

Target::Thread& Target::add_thread(int tid, uint64_t created_ns) {
  const auto [found, is_new] = threads_.try_emplace(tid);
  Thread& thread = found->second;
  if (!is_new) return thread;
  thread.own_id = tasks_.own_id(tid);
  thread.created_ns = created_ns;
  thread.polled_ns = thread.last_ran_ns = thread.queued_since = created_ns ? created_ns : now();
  if (!created_ns) {
    thread.schedstat = tasks_.schedstat(tid);
    if (const auto status = tasks_.status(tid)) thread.name = status->name;
  }
  return thread;
}

void Target::end(int tid, uint64_t time) {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return;
  Thread& thread = found->second;
  write_wait(thread);
  write_queued(thread);
  output.add_thread(thread.own_id, thread.created_ns, time, thread.name);
  // Records that are being processed may be in its ring.
  if (thread.subscription) retired_.push_back(std::move(thread.subscription));
  threads_.erase(found);
}

void Target::handle(const Record& record) {
  const uint32_t type = record.header->type;
  if (type == PERF_RECORD_SAMPLE) return handle_sample(record);
  if (type == PERF_RECORD_THROTTLE)
    return output.lose("cpu_sampling_throttled", "see kernel.perf_event_max_sample_rate");
  // Before Linux 5.13, child processes inherit events too.
  const auto& task = as<TaskRecord>(record);
  if (task.pid != pid_) return;
  if (type == PERF_RECORD_MMAP2) {
    const auto& map = as<MapRecord>(record);
    unwinder_.map({map.start, map.start + map.size, map.offset, map.inode, map.path});
  } else if (type == PERF_RECORD_COMM) {
    const auto& named = as<NameRecord>(record);
    if (threads_.count(named.tid)) threads_[named.tid].name = named.name;
    if (record.header->misc & PERF_RECORD_MISC_COMM_EXEC) next_rescan_ = 0;
  } else if (type == PERF_RECORD_EXIT) {
    end(task.tid, record.time);
  } else if (type == PERF_RECORD_FORK) {
    const bool is_new = !threads_.count(task.tid);
    Thread& thread = add_thread(task.tid, record.time);
    if (is_new && threads_.count(task.parent_tid)) thread.name = threads_[task.parent_tid].name;
    thread.created_ns = record.time;
    output.add_thread(thread.own_id, thread.created_ns, 0, "");
    thread.has_events |= is_inherited_;
    if (is_new && !is_inherited_) subscribe(task.tid, thread);
  }
}

void Target::handle_sample(const Record& record) {
  const auto& start = as<SampleStart>(record);
  if (int(start.pid) != pid_) return;
  const int tid = start.tid;
  const auto found = threads_.find(tid);
  if (found == threads_.end() && !tasks_.status(tid))
    return output.lose("cpu_samples_outside_threads", "their thread had ended");
  Thread& thread = found == threads_.end() ? add_thread(tid, 0) : found->second;
  if (thread.event_by_ring.try_emplace(record.ring, record.event).first->second != record.event)
    return;
  thread.has_events = true;
  thread.last_ran_ns = record.time;

  unwind::Registers registers;
  const uint64_t* next = &start.register_abi + 1;
  if (start.register_abi != PERF_SAMPLE_REGS_ABI_NONE)
    for (const unsigned number : kSampledRegisters) registers.set(number, *next++);
  // PERF_SAMPLE_STACK_USER: size, data, dyn_size.
  const uint64_t capacity = *next++;
  unwind::StackCopy stack(registers[unwind::kStackPointer].value_or(0),
                          reinterpret_cast<const char*>(next), capacity ? next[capacity / 8] : 0);

  sample_.time = record.time;
  sample_.weight_ns = events_.period_ns();
  sample_.flags = Flags::kIsRunning;
  if ((start.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
    sample_.flags |= Flags::kInKernel;
  unwinder_.unwind(tid, registers, stack, &sample_.native);
  read_python(tid, thread, stack);
  output.add(thread.own_id, sample_);
}

void Target::read_python(int tid, const Thread& thread, unwind::Memory& sampled) {
  sample_.python.clear();
  if (!interpreter_.is_found()) return;
  before_.read(tid, sample_.native);
  interpreter_.read(thread.own_id, sample_);
  if (sample_.python.empty()) return;
  const uint64_t delay = now() - sample_.time;
  after_.read(tid, sample_.native);
  sample_.flags |= before_.consistency(sample_, sampled) & after_.consistency(sample_, sampled);

  if (sample_.flags & Flags::kLeafAgrees) return;
  // Even a stack that has moved on is a fair sample of where Python runs, while it runs.
  if (delay < kPromptNs || (delay < kStaleNs && is_running_or_wants_gil(tid, thread))) return;
  sample_.python.clear();
  sample_.flags = (sample_.flags & (Flags::kIsRunning | Flags::kInKernel)) | Flags::kPythonMissed;
}

// One that waits for the GIL stopped where it was running.
bool Target::is_running_or_wants_gil(int tid, const Thread& thread) {
  const std::optional<Blocked> blocked = tasks_.blocked(tid);
  return !blocked || interpreter_.is_gil(thread.own_id, blocked->futex);
}

void Target::finish() {
  count_lost();
  for (auto& [tid, thread] : threads_) {
    write_wait(thread);
    write_queued(thread);
  }
  output.flush();
}

}  // namespace gputap::sampler
