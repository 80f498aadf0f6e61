#include "pystack/backward.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>

namespace gputap::pystack::own {
namespace {

constexpr uint32_t kMaxFrames = 512, kMaxThreads = 4096, kFailuresBeforeBackoff = 16;
constexpr uint64_t kSearchPeriodNs = 100'000'000, kBackoffNs = 2'000'000;

__thread bool is_known;
__thread BackwardCaller* own_finder;

}  // namespace

BackwardCaller* BackwardCaller::of_this_thread() {
  if (is_known) return own_finder;
  is_known = true;
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  if (std::strncmp(name, "pt_autograd_", 12) != 0) return nullptr;
  own_finder = static_cast<BackwardCaller*>(std::calloc(1, sizeof(BackwardCaller)));
  if (own_finder) own_finder->pid_ = getpid();
  return own_finder;
}

BackwardCaller::Found BackwardCaller::find(const Interpreter& python, Address own_state,
                                           uint64_t now_ns) {
  const uint64_t age = now_ns - searched_ns_;
  if (state_ && !has_several_callers_ && age < kSearchPeriodNs) {
    const Memory memory(pid_, &cache_);
    memory.refresh();
    if (const Found found = find_in_thread(memory, python.layout, state_); found.frame)
      return found;
  }
  if (failures_ >= kFailuresBeforeBackoff && age < kBackoffNs) return {};
  searched_ns_ = now_ns;
  const Found found = search(python, own_state);
  cache_.clear();
  failures_ = found.frame ? 0 : failures_ + 1;
  return found;
}

// The caller may have deeper frames, since it runs the graph's CPU nodes itself.
BackwardCaller::Found BackwardCaller::find_in_thread(const Memory& memory, const Layout& layout,
                                                     Address state) {
  Found found{};
  const Address top = memory.get(top_frame_slot(memory, layout, state));
  walk(memory, layout, top, kMaxFrames, [&](const RawFrame& frame) {
    if (!found.frame && code_ && frame.code == code_) found.frame = frame.address;
    if (found.frame) found.fingerprint = mix(found.fingerprint + frame.instruction, frame.code);
    return true;
  });
  return found;
}

void BackwardCaller::find_backward_code(const Memory& memory, const Layout& layout, Address state) {
  walk(memory, layout, memory.get(top_frame_slot(memory, layout, state)), 1,
       [&](const RawFrame& frame) {
         if (Text function, file; read_names(Objects(memory, layout), frame.code, function, file) &&
                                  function.is("_engine_run_backward"))
           code_ = frame.code;
         return true;
       });
}

BackwardCaller::Found BackwardCaller::search(const Interpreter& python, Address own_state) {
  cache_.clear();
  const Memory memory(pid_, &cache_);
  const Layout& layout = python.layout;
  Found only{};
  uint32_t callers = 0;
  const Address interpreter = memory.get(python.runtime + layout.runtime.interpreters);
  Address state = memory.get(interpreter + layout.interpreter.threads);
  for (uint32_t left = kMaxThreads; state && left--;
       state = memory.get(state + layout.thread.next)) {
    if (state == own_state) continue;
    if (!code_) find_backward_code(memory, layout, state);
    if (const Found found = find_in_thread(memory, layout, state); found.frame) {
      has_several_callers_ |= state_ && state_ != state;
      only = found;
      state_ = state;
      ++callers;
    }
  }
  return callers == 1 ? only : Found{};
}

}  // namespace gputap::pystack::own
