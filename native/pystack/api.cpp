// For gputap/_native/pystack.py. Lists are returned through a callback for each entry.
#include <cstdio>

#include "export.h"
#include "pystack/locks.h"

using namespace gputap::pystack;

GPUTAP_EXPORT Process* gputap_python_find(int pid, char* why_not, size_t size) {
  std::string reason;
  Process* process = Process::find(pid, reason).release();
  std::snprintf(why_not, size, "%s", reason.c_str());
  return process;
}

GPUTAP_EXPORT void gputap_python_close(Process* process) { delete process; }

GPUTAP_EXPORT int gputap_python_minor(Process* process) { return process->layout().minor; }

GPUTAP_EXPORT void gputap_python_threads(Process* process, void (*add)(const Thread*)) {
  for (const Thread& thread : process->threads()) add(&thread);
}

GPUTAP_EXPORT void gputap_python_names(Process* process, void (*add)(uint64_t, const char*)) {
  for (const auto& [pthread, name] : process->thread_names()) add(pthread, name.c_str());
}

GPUTAP_EXPORT bool gputap_python_stack(Process* process, const Thread* thread,
                                       void (*add)(const char*, const char*, int32_t, bool,
                                                   Address)) {
  std::vector<Frame> frames;
  if (!process->stack(*thread, frames)) return false;
  for (const Frame& frame : frames)
    add(frame.function->name.c_str(), frame.function->file.c_str(), frame.line, frame.is_entry,
        frame.stack_address);
  return true;
}

GPUTAP_EXPORT bool gputap_python_is_in_gil(Process* process, const Thread* thread, Address word) {
  return word - process->gil_of(*thread) < process->layout().gil.size;
}

GPUTAP_EXPORT void gputap_python_locks(Process* process, const Thread* threads, size_t count,
                                       uint32_t max_frames,
                                       void (*add)(int32_t, Address, uint32_t, const char*, bool)) {
  LockFinder finder(*process);
  for (const Thread* thread = threads; thread != threads + count; ++thread)
    for (const LockReference& reference : finder.search(*thread, max_frames))
      add(thread->tid, reference.lock + process->layout().object.body, reference.depth,
          reference.name.c_str(), reference.is_held);
}

GPUTAP_EXPORT uint64_t gputap_python_number_of_self(Process* process, const Thread* thread,
                                                    const char* attribute) {
  return LockFinder(*process).number_of_self(*thread, attribute);
}
