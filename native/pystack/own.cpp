#include "pystack/own.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdio>

#include "loader/fork_guard.h"

namespace gputap::pystack::own {
namespace {

using GetState = Address (*)();
constexpr DirectMemory kDirect;

std::atomic<GetState> get_state;
std::atomic<const char*> why_not{"the process has no CPython, or one that exports no symbols"};
std::atomic<bool> is_claimed, is_checked;
uint32_t version;
Interpreter found;

bool resolve_symbols(void* library) {
  const auto symbol = [&](const char* name) { return Address(dlsym(library, name)); };
  const Address getter = symbol("PyGILState_GetThisThreadState");
  if (!getter) return false;
  const Address runtime = symbol("_PyRuntime"), code_type = symbol("PyCode_Type");
  const Address number = symbol("Py_Version"), since_3_10 = symbol("Py_Is");
  if (is_claimed.exchange(true)) return true;
  why_not = "its Python is not a release of CPython 3.10 to 3.14";
  if (!runtime || !code_type || !since_3_10) return true;
  found.runtime = runtime;
  found.code_type = code_type;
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
  Layout& layout = found.layout;
  if (find_layout(Memory(0), found.runtime, version, layout) &&
      kDirect.get(found.code_type + layout.object.type_size) ==
          (layout.minor == 10 ? kCodeSizeIn310 : layout.code.bytecode))
    is_checked = true;
  else
    why_not = "its Python is not a release of CPython 3.10 to 3.14 with the usual layout";
}

// During finalization, the main thread frees the states of threads that may still be in a GPU call.
bool is_finalizing() {
  std::atomic_thread_fence(std::memory_order_acquire);
  return kDirect.get(found.runtime + found.layout.runtime.finalizing);
}

// A cheap hash of the bytes before `end`. An object's header makes up the first word if need be.
uint64_t hash_before(Address end, uint64_t size) {
  uint64_t sum = size;
  for (uint64_t done = 0; done < size; done += 8)
    sum = (sum << 7 | sum >> 57) + kDirect.get(end - done - 8);
  return sum;
}

uint64_t hash_of_str(const Layout& layout, Address text) {
  const uint32_t state = text_state(kDirect, layout, text);
  if (!(state & kTextIsCompact)) return text;
  const uint64_t size = kDirect.get(text + layout.object.size) * (state & 7);
  const Address start =
      text + (state & kTextIsAscii ? layout.object.ascii_text : layout.object.wide_text);
  return hash_before(start + size, size);
}

// A freed code object's address is reused, as with `exec` in a loop. Since 3.12 each has a serial
// number; before, its content must tell it apart.
uint64_t fingerprint_of_code(const Layout& layout, Address code) {
  if (layout.code.serial)
    return code + (uint64_t{kDirect.get<uint32_t>(code + layout.code.serial)} << 32);
  constexpr uint64_t kEndOfLineTable = 32;
  const Address lines = kDirect.get(code + layout.code.lines);
  const uint64_t size = kDirect.get(lines + layout.object.size);
  const uint64_t of_lines =
      hash_before(lines + layout.object.bytes + size, std::min(size, kEndOfLineTable));
  return mix(code + size, hash_of_str(layout, kDirect.get(code + layout.code.name))) +
         mix(of_lines + kDirect.get<uint32_t>(code + layout.code.first_line),
             hash_of_str(layout, kDirect.get(code + layout.code.file)));
}

}  // namespace

void look_for_python() {
  if (is_claimed) return;
  // A program that embeds Python may have loaded it privately. Our handle keeps it loaded.
  if (char path[PATH_MAX];
      !resolve_symbols(RTLD_DEFAULT) && loader::iterate_libraries(copy_path_of_libpython, path))
    if (void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD)) resolve_symbols(library);
  dlerror();
}

const char* obstacle() { return why_not; }

bool has_python() { return is_claimed; }

Stack stack() {
  const GetState get = get_state.load(std::memory_order_acquire);
  const Address state = get ? get() : 0;
  // Not earlier: a runtime describes itself only once it has started.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (state && !is_checked.load(std::memory_order_acquire)) pthread_once(&once, check_layout);
  const Interpreter* python = is_checked && !is_finalizing() ? &found : nullptr;
  if (!python || !state || kDirect.get(state + python->layout.thread.pthread) != pthread_self())
    return {python, 0, 0};
  const Address slot = top_frame_slot(kDirect, python->layout, state);
  if (!slot || is_finalizing()) return {python, 0, 0};
  const Address top = kDirect.get(slot);
  return {python, state, is_finalizing() ? 0 : top};
}

uint64_t fingerprint(const Stack& stack, uint32_t limit, Address method) {
  const Layout& layout = stack.python->layout;
  const Address code_type = stack.python->code_type;
  // In 3.12 a frame runs only code, of which we read one word. Its type is in another cache line.
  const bool checks_type = layout.minor != 12;
  uint64_t sum = 0;
  const bool is_whole = walk(kDirect, layout, stack.top, limit, [&](const RawFrame& frame) {
    if (!frame.code) return true;
    if (frame.code == method) {
      constexpr Address kTagBits = 3;
      const Address self = kDirect.get(frame.address + layout.frame.locals) & ~kTagBits;
      // A module that is made for one call leaves its address to one of another class.
      const Address type = self ? kDirect.get(self + layout.object.type) : 0;
      sum = mix(sum + frame.instruction, mix(self, type));
    } else if (!checks_type || kDirect.get(frame.code + layout.object.type) == code_type) {
      sum = mix(sum + frame.instruction, fingerprint_of_code(layout, frame.code));
    }
    return true;
  });
  return sum + is_whole;
}

Memory memory_for(const Interpreter& python) {
  return Memory(python.layout.is_free_threaded ? getpid() : 0);
}

// Python starts a thread with the GIL held, so nothing changes its object meanwhile.
bool name_of_starting_thread(Text& name) {
  const Stack own = stack();
  if (!own.top) return false;
  const Memory memory = memory_for(*own.python);
  const Objects objects(memory, own.python->layout);
  bool is_found = false;
  walk(memory, objects.layout, own.top, 1, [&](const RawFrame& frame) {
    Text file;
    is_found = read_names(objects, frame.code, name, file) &&
               (name.is("Thread.start") || name.is("start")) && file.ends_with("/threading.py") &&
               objects.text(objects.attribute(objects.local(frame.address, 0), "_name"), name);
    return is_found;
  });
  return is_found;
}

}  // namespace gputap::pystack::own
