// Where CPython keeps what we read, for each release on a 64-bit machine.
//
// To add a release: give it a function in layout.cpp, and add it to tests/support/pythons.py.
#pragma once

#include "pystack/memory.h"

namespace gputap::pystack {

constexpr int kOldestMinor = 10, kNewestMinor = 14;

// All are offsets in bytes. A field that a release lacks is zero.
struct Layout {
  int minor;
  bool is_free_threaded;

  struct {
    uint32_t finalizing, interpreters, gil;
  } runtime;
  struct {
    uint32_t next, threads, modules, gil_pointer, is_collecting;
  } interpreter;
  struct {
    uint32_t holder, is_locked, size;
  } gil;
  struct {
    uint32_t next, interpreter, pthread, native_id;
    uint32_t frame;                    // in 3.11 and 3.12 it leads to a _PyCFrame,
    uint32_t in_cframe;                // and this to the frame
    uint32_t cframe, cframe_previous;  // until 3.11: one for each call of the evaluation loop
  } thread;
  struct {
    uint32_t previous, code, instruction, owner, is_entry, globals, locals, bytecode_copy;
  } frame;
  struct {
    uint32_t file, name, lines, first_line, bytecode, bytecode_copies;
    uint32_t stack_size, local_names, handlers, serial;
  } code;

  // A free-threaded build has a longer header on each object, which moves all of these.
  struct Objects {
    uint32_t type = 8, size = 16, body = 16;
    uint32_t type_name = 24, type_size = 32, type_flags = 168, dict_offset = 288, shared_keys = 0;
    uint32_t bytes = 32, tuple_items = 24, digits = 24, dict_keys = 32, dict_values = 40;
    uint32_t text_state = 32, ascii_text = 0, wide_text = 0, method_self = 24;
  } object;
};

// From _Py_DebugOffsets, at the start of _PyRuntime since 3.13. Zero before.
uint32_t declared_version(const Memory& memory, Address runtime);

// `version` is as PY_VERSION_HEX. False if it is not a release that we know.
bool find_layout(const Memory& memory, Address runtime, uint32_t version, Layout& layout);

}  // namespace gputap::pystack
