#include <algorithm>
#include <chrono>

#include "pystack/locate.h"
#include "pystack/pystack.h"

namespace gputap::pystack {
namespace {

constexpr uint32_t kMaxFrames = 1 << 14, kMaxThreads = 1 << 16, kMaxInterpreters = 256;
constexpr size_t kMaxCachedCodes = 1 << 16;
// A code object that was freed and recreated can have the same header at the same address.
constexpr uint64_t kCodeCacheNs = 200'000'000;

// Where glibc's thread descriptor holds the kernel's id.
#if defined(__x86_64__)
constexpr uint32_t kTidInPthread = 720;
#elif defined(__aarch64__)
constexpr uint32_t kTidInPthread = 208;
#endif

// Before 3.12 no shim marks the true end of a chain, so the last frame must show that it still
// runs.
bool has_stopped(const Memory& memory, const Layout& layout, Address frame) {
  constexpr int8_t kExecuting = 0, kUnwinding = 2;
  if (layout.minor == 10) {
    constexpr uint32_t kStateInFrame = 108;
    const auto state = memory.get<int8_t>(frame + kStateInFrame);
    return state != kExecuting && state != kUnwinding;
  }
  constexpr uint32_t kOwnedByGenerator = 1, kStateBeforeFrame = 5;
  return layout.minor == 11 &&
         memory.get<uint8_t>(frame + layout.frame.owner) == kOwnedByGenerator &&
         memory.get<int8_t>(frame - kStateBeforeFrame) != kExecuting;
}

}  // namespace

std::unique_ptr<Process> Process::find(int pid, std::string& why_not) {
  why_not.clear();
  if (pid <= 0) return nullptr;
  std::unique_ptr<Process> process(new Process(pid));
  process->runtime_ = locate(pid, process->memory_, process->layout_, why_not);
  return process->runtime_ ? std::move(process) : nullptr;
}

const Objects& Process::objects() {
  cache_.clear();
  return objects_;
}

std::vector<Address> Process::interpreters() {
  std::vector<Address> found;
  for (Address next = memory_.get(runtime_ + layout_.runtime.interpreters);
       next && found.size() < kMaxInterpreters; next = memory_.get(next + layout_.interpreter.next))
    found.push_back(next);
  return found;
}

std::vector<Thread> Process::threads() {
  cache_.clear();
  const auto& offsets = layout_.thread;
  std::vector<Thread> found;
  for (const Address interpreter : interpreters()) {
    const Address holder = gil_holder(interpreter);
    Address state = memory_.get(interpreter + layout_.interpreter.threads);
    for (uint32_t steps = 0; state && steps < kMaxThreads; ++steps) {
      if (memory_.get(state + offsets.interpreter) != interpreter) break;
      const uint64_t pthread = memory_.get(state + offsets.pthread);
      if (const int32_t tid = tid_of(state, pthread); tid > 0)
        found.push_back({state, interpreter, pthread, tid, state == holder});
      state = memory_.get(state + offsets.next);
    }
  }
  // The lists have the newest first. Before 3.12, a state whose thread has not started has the ids
  // of its creator. And a thread has a state in each interpreter that it has entered.
  std::unordered_map<int32_t, size_t> places;
  std::vector<Thread> distinct;
  for (auto thread = found.rbegin(); thread != found.rend(); ++thread) {
    const auto [place, is_new] = places.emplace(thread->tid, distinct.size());
    if (is_new)
      distinct.push_back(*thread);
    else if (memory_.get(top_frame_slot(memory_, layout_, thread->state)))
      distinct[place->second] = *thread;
  }
  return distinct;
}

// 3.10 keeps no kernel id, and early releases of 3.11 keep the parent's after a fork.
int32_t Process::tid_of(Address state, uint64_t pthread) {
  if (layout_.minor <= 11)
    if (const auto tid = memory_.get<int32_t>(pthread + kTidInPthread)) return tid;
  return layout_.thread.native_id ? memory_.get<int32_t>(state + layout_.thread.native_id) : 0;
}

Address Process::gil_address(Address interpreter) {
  return layout_.runtime.gil ? runtime_ + layout_.runtime.gil
                             : memory_.get(interpreter + layout_.interpreter.gil_pointer);
}

Address Process::gil_holder(Address interpreter) {
  const Address gil = gil_address(interpreter);
  const bool is_locked = memory_.get<int32_t>(gil + layout_.gil.is_locked) == 1;
  return is_locked ? memory_.get(gil + layout_.gil.holder) : 0;
}

Address Process::gil_of(const Thread& thread) {
  cache_.clear();
  return gil_address(thread.interpreter);
}

bool Process::holds_gil(const Thread& thread) {
  cache_.clear();
  return gil_holder(thread.interpreter) == thread.state;
}

bool Process::is_collecting(const Thread& thread) const {
  return memory_.get<int32_t>(thread.interpreter + layout_.interpreter.is_collecting) == 1;
}

bool Process::raw_stack(const Thread& thread, std::vector<RawFrame>& frames) {
  cache_.clear();
  frames.clear();
  if (memory_.get(thread.state + layout_.thread.pthread) != thread.pthread ||
      memory_.get(thread.state + layout_.thread.interpreter) != thread.interpreter)
    return false;
  const Address top = memory_.get(top_frame_slot(memory_, layout_, thread.state));
  const bool is_whole = walk(memory_, layout_, top, kMaxFrames, [&](const RawFrame& frame) {
    frames.push_back(frame);
    return frame.code != 0;
  });
  if (!is_whole || frames.empty()) return is_whole;
  // A frame that has just yielded or returned has no caller, and so ends the chain early.
  return frames.back().is_entry && !has_stopped(memory_, layout_, frames.back().address);
}

// The chain is read first and symbolized afterwards, to give it the least time to change.
bool Process::stack(const Thread& thread, std::vector<Frame>& frames) {
  frames.clear();
  if (!raw_stack(thread, raw_)) return false;
  if (codes_.size() > kMaxCachedCodes) codes_.clear();
  const uint64_t now_ns = std::chrono::steady_clock::now().time_since_epoch().count();
  const auto& offsets = layout_.thread;
  Address cframe = offsets.cframe ? memory_.get(thread.state + offsets.cframe) : 0;
  for (const RawFrame& raw : raw_) {
    Address on_stack = 0;
    if (raw.is_entry) on_stack = offsets.cframe ? cframe : raw.previous;
    if (raw.is_entry && cframe) cframe = memory_.get(cframe + offsets.cframe_previous);
    Code* code = code_at(raw.code, now_ns);
    if (!code) {
      frames.clear();
      return false;
    }
    if (!code->function) {
      if (raw.is_entry && !frames.empty()) {
        frames.back().is_entry = true;
        frames.back().stack_address = on_stack;
      }
      continue;
    }
    const int64_t position = position_of(objects_, raw);
    // Else the frame's code and its instruction were read at different times.
    if (position < -1 || position >= 1 << 24) {
      frames.clear();
      return false;
    }
    const auto [line, is_new] = code->lines.try_emplace(position);
    if (is_new) line->second = line_at(objects_, raw.code, position);
    frames.push_back({code->function, line->second, raw.is_entry, on_stack});
  }
  return true;
}

Process::Code* Process::code_at(Address address, uint64_t now_ns) {
  // From its type to its line table: the immutable part of a code object.
  char header[256];
  const size_t size = std::min<size_t>(layout_.code.lines + 8 - layout_.object.type, sizeof header);
  if (!memory_.read(address + layout_.object.type, header, size)) return nullptr;
  Code& code = codes_[address];
  if (code.header == std::string_view(header, size) && now_ns - code.read_at_ns < kCodeCacheNs)
    return &code;
  Text name, file;
  if (!read_names(objects_, address, name, file)) return nullptr;
  code = {
      std::string(header, size), now_ns, is_trampoline(file) ? nullptr : intern(name, file), {}};
  return &code;
}

const Function* Process::intern(const Text& name, const Text& file) {
  const std::pair key{std::string(name.data, name.size), std::string(file.data, file.size)};
  const Function function{uint32_t(functions_.size()), key.first, key.second};
  return &functions_.emplace(key, function).first->second;
}

std::map<uint64_t, std::string> Process::thread_names() {
  cache_.clear();
  std::map<uint64_t, std::string> names;
  for (const Address interpreter : interpreters()) {
    const Address modules = memory_.get(interpreter + layout_.interpreter.modules);
    const Address threading = objects_.item(modules, "threading");
    objects_.for_items(objects_.attribute(threading, "_active"), [&](Address id, Address thread) {
      if (Text name; objects_.text(objects_.attribute(thread, "_name"), name))
        names[objects_.number(id)].assign(name.data, name.size);
      return true;
    });
  }
  return names;
}

}  // namespace gputap::pystack
