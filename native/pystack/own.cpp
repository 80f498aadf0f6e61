#include "pystack/own.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdio>

namespace gputap::pystack::own {
namespace {

using GetState = Address (*)();
constexpr DirectMemory kDirect;

std::atomic<GetState> get_state;
std::atomic<const char*> why_not{"the process has no CPython, or one that exports no symbols"};
std::atomic<bool> is_claimed, is_checked;
uint32_t version;
Interpreter found;

bool take_symbols(void* library) {
  const auto symbol = [&](const char* name) { return Address(dlsym(library, name)); };
  const Address getter = symbol("PyGILState_GetThisThreadState");
  if (!getter) return false;
  const Address runtime = symbol("_PyRuntime"), code_type = symbol("PyCode_Type");
  const Address number = symbol("Py_Version"), since_3_10 = symbol("Py_Is");
  if (is_claimed.exchange(true)) return true;
  why_not = "its Python is not a release of CPython 3.10 to 3.14";
  if (!runtime || !code_type || !since_3_10) return true;
  found.runtime = runtime, found.code_type = code_type;
  version = number ? kDirect.get<uint32_t>(number) : 0x030a00f0;
  why_not = nullptr;
  get_state = reinterpret_cast<GetState>(getter);
  return true;
}

int copy_path_of_libpython(dl_phdr_info* module, size_t, void* path) {
  if (!std::strstr(module->dlpi_name, "/libpython3.")) return 0;
  return std::snprintf(static_cast<char*>(path), PATH_MAX, "%s", module->dlpi_name);
}

// Reads only what is there in any build, before other offsets are trusted.
void check_layout() {
  constexpr uint64_t kCodeSizeIn310 = 176;
  Layout& at = found.at;
  if (find_layout(Memory(0), found.runtime, version, at) &&
      kDirect.get(found.code_type + at.object.type_size) ==
          (at.minor == 10 ? kCodeSizeIn310 : at.code.bytecode))
    is_checked = true;
  else
    why_not = "its Python is not a release of CPython 3.10 to 3.14 with the usual layout";
}

// At the end, the main thread frees the states of threads that may still be in a GPU call.
bool is_finalizing() {
  std::atomic_thread_fence(std::memory_order_acquire);
  return kDirect.get(found.runtime + found.at.runtime.finalizing);
}

// A cheap sum of the bytes before `end`. An object's header makes up the first word if need be.
uint64_t sum_before(Address end, uint64_t size) {
  uint64_t sum = size;
  for (uint64_t done = 0; done < size; done += 8)
    sum = (sum << 7 | sum >> 57) + kDirect.get(end - done - 8);
  return sum;
}

uint64_t sum_of_text(const Layout& at, Address text) {
  const uint32_t state = text_state(kDirect, at, text);
  if (!(state & kTextIsCompact)) return text;
  const uint64_t size = kDirect.get(text + at.object.size) * (state & 7);
  const Address start = text + (state & kTextIsAscii ? at.object.ascii_text : at.object.wide_text);
  return sum_before(start + size, size);
}

// Freed code leaves its address to the next, as with `exec` in a loop. Since 3.12 each has a serial
// number; before, its content must tell it apart.
uint64_t fingerprint_of_code(const Layout& at, Address code) {
  if (at.code.serial) return code + (uint64_t{kDirect.get<uint32_t>(code + at.code.serial)} << 32);
  constexpr uint64_t kEndOfLineTable = 32;
  const Address lines = kDirect.get(code + at.code.lines);
  const uint64_t size = kDirect.get(lines + at.object.size);
  const uint64_t of_lines =
      sum_before(lines + at.object.bytes + size, std::min(size, kEndOfLineTable));
  return mix(code + size, sum_of_text(at, kDirect.get(code + at.code.name))) +
         mix(of_lines + kDirect.get<uint32_t>(code + at.code.first_line),
             sum_of_text(at, kDirect.get(code + at.code.file)));
}

}  // namespace

void look_for_python() {
  if (is_claimed) return;
  // A program that embeds Python may have loaded it privately. Our handle keeps it loaded.
  if (char path[PATH_MAX];
      !take_symbols(RTLD_DEFAULT) && dl_iterate_phdr(copy_path_of_libpython, path))
    if (void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD)) take_symbols(library);
  dlerror();
}

const char* obstacle() { return why_not; }

Stack stack() {
  const GetState get = get_state.load(std::memory_order_acquire);
  const Address state = get ? get() : 0;
  // Not earlier: a runtime describes itself only once it has started.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (state && !is_checked.load(std::memory_order_acquire)) pthread_once(&once, check_layout);
  const Interpreter* python = is_checked && !is_finalizing() ? &found : nullptr;
  if (!python || !state || kDirect.get(state + python->at.thread.pthread) != pthread_self())
    return {python, 0, 0};
  const Address slot = top_frame_slot(kDirect, python->at, state);
  if (!slot || is_finalizing()) return {python, 0, 0};
  const Address top = kDirect.get(slot);
  return {python, state, is_finalizing() ? 0 : top};
}

uint64_t fingerprint(const Stack& stack, uint32_t limit) {
  const Layout& at = stack.python->at;
  uint64_t sum = 0;
  const bool is_whole = walk(kDirect, at, stack.top, limit, [&](const RawFrame& frame) {
    if (frame.code && kDirect.get(frame.code + at.object.type) == stack.python->code_type)
      sum = mix(sum + frame.instruction, fingerprint_of_code(at, frame.code));
    return true;
  });
  return sum + is_whole;
}

Memory memory_for(const Interpreter& python) {
  return Memory(python.at.is_free_threaded ? getpid() : 0);
}

// Python starts a thread with the GIL held, so nothing changes its object meanwhile.
bool name_of_starting_thread(Text& name) {
  const Stack own = stack();
  if (!own.top) return false;
  const Memory memory = memory_for(*own.python);
  const Objects objects(memory, own.python->at);
  bool is_found = false;
  walk(memory, objects.at, own.top, 1, [&](const RawFrame& frame) {
    Text file;
    return is_found =
               read_names(objects, frame.code, name, file) &&
               (name.is("Thread.start") || name.is("start")) && file.ends_with("/threading.py") &&
               objects.text(objects.attribute(objects.local(frame.address, 0), "_name"), name);
  });
  return is_found;
}

}  // namespace gputap::pystack::own
