// Reads the Python threads and stacks of another process, while it runs and without its help.
// For CPython 3.10 to 3.14. pystack/own.h does the same for the calling thread.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "pystack/code.h"

namespace gputap::pystack {

// Equal names are one Function, which lasts as long as its Process.
struct Function {
  uint32_t id;  // counts from zero
  std::string name, file;
};

struct Frame {
  const Function* function;
  int32_t line;  // zero if it has none
  // The outermost frame of one call of _PyEval_EvalFrameDefault. So the n-th entry, counted from
  // either end, belongs to the n-th native frame of that function.
  bool is_entry;
  Address stack_address;  // of an entry: inside that native frame, for when it has no name
};

struct Thread {
  Address state;
  Address interpreter;
  uint64_t pthread;  // also threading.get_ident()
  int32_t tid;       // as the process itself sees it
  bool holds_gil;    // when it was listed
};

// One thread at a time may use it. It is invalid after the process's next exec.
class Process {
 public:
  // Null if `pid` has no Python that can be read, or none yet. Then `why_not` is empty, unless
  // there is something to tell the user.
  static std::unique_ptr<Process> find(int pid, std::string& why_not);

  const Layout& layout() const { return layout_; }

  // Those of all interpreters. A Thread stays valid for `stack` until it ends.
  std::vector<Thread> threads();
  // Innermost first. False if the thread has ended, or if its stack changed during the read; then
  // try again, or count it.
  bool stack(const Thread& thread, std::vector<Frame>& frames);
  // As of now. It costs one or two system calls.
  bool holds_gil(const Thread& thread);
  // Whether the cyclic garbage collector runs in its interpreter. Call `holds_gil` first.
  bool is_collecting(const Thread& thread) const;
  // The GIL's own memory: a thread that sleeps on a futex in layout().gil.size bytes wants it.
  Address gil_of(const Thread& thread);
  // What the `threading` module calls each pthread.
  std::map<uint64_t, std::string> thread_names();

  // For reading more than stacks. Each call clears the page cache.
  const Objects& objects();
  bool raw_stack(const Thread& thread, std::vector<RawFrame>& frames);

 private:
  struct Code {
    std::string header;
    uint64_t read_at_ns = 0;
    const Function* function = nullptr;  // null for a trampoline
    std::unordered_map<int64_t, int32_t> lines;
  };

  explicit Process(int pid) : memory_(pid, &cache_), objects_(memory_, layout_) {}
  std::vector<Address> interpreters();
  Address gil_holder(Address interpreter);
  Address gil_address(Address interpreter);
  int32_t tid_of(Address state, uint64_t pthread);
  Code* code_at(Address address, uint64_t now_ns);
  const Function* intern(const Text& name, const Text& file);

  PageCache cache_{};
  Memory memory_;
  Layout layout_{};
  Objects objects_;
  Address runtime_ = 0;
  std::vector<RawFrame> raw_;
  std::unordered_map<Address, Code> codes_;
  std::map<std::pair<std::string, std::string>, Function> functions_;
};

}  // namespace gputap::pystack
