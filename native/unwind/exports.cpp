// Unwinds threads that are not running. The Python side is gputap/_native/unwind.py.
#include "export.h"
#include "unwind/unwinder.h"

using namespace gputap::unwind;

namespace {

struct Process {
  CodeFiles files;
  Unwinder unwinder{files};
  Stack stack;
};

using OnFrame = void (*)(const char* path, int fd, uint64_t size, int64_t modified_ns,
                         uint64_t address, uint64_t stack_pointer);

}  // namespace

GPUTAP_EXPORT void* gputap_unwind_open(int tid) {
  auto* process = new Process;
  process->unwinder.read_mappings(tid);
  return process;
}

// `known` has a bit for each of `values` that is given. Returns whether the stack is whole.
GPUTAP_EXPORT bool gputap_unwind_thread(void* handle, int tid, const uint64_t* values,
                                        uint32_t known, OnFrame on_frame) {
  Process& process = *static_cast<Process*>(handle);
  Registers registers;
  for (unsigned number = 0; number < kRegisters; ++number) registers.set(number, values[number]);
  registers.keep_only(known);
  LiveMemory memory(tid);
  process.unwinder.unwind(tid, registers, memory, &process.stack);
  for (const auto& [file, address, stack_pointer, saved_at] : process.stack.frames) {
    if (file)
      on_frame(file->path.c_str(), file->fd, file->size, file->modified_ns, address, stack_pointer);
    else
      on_frame("", -1, 0, 0, address, stack_pointer);
  }
  return process.stack.is_whole;
}

GPUTAP_EXPORT void gputap_unwind_close(void* handle) { delete static_cast<Process*>(handle); }
