// gputap.h for Python (gputap/_native/markers.py).
//
// A marker comes as one run of NUL-terminated strings, which Python builds far faster than an array
// of structures: its name, then each argument's type letter and name, and its value.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "export.h"
#include "gputap.h"

namespace {

const char* after(const char* text) { return text + std::strlen(text) + 1; }

void parse(const char* packed, gputap_argument* arguments, int count) {
  for (int i = 0; i < count; ++i) {
    const char* key = after(packed);
    packed = after(key);
    arguments[i] = gputap_text(key + 1, packed);
    arguments[i].type = key[0];
  }
}

}  // namespace

GPUTAP_EXPORT const void* gputap_markers_slot() { return &gputap_slot_v1; }

GPUTAP_EXPORT gputap_range_id gputap_markers_start(const char* packed, int count) {
  auto* arguments = static_cast<gputap_argument*>(alloca(count * sizeof(gputap_argument)));
  parse(packed, arguments, count);
  return gputap_start_with(packed, arguments, count);
}

GPUTAP_EXPORT void gputap_markers_end(gputap_range_id range) { gputap_end(range); }

GPUTAP_EXPORT void gputap_markers_mark(const char* packed, int count) {
  auto* arguments = static_cast<gputap_argument*>(alloca(count * sizeof(gputap_argument)));
  parse(packed, arguments, count);
  gputap_mark_with(packed, arguments, count);
}

GPUTAP_EXPORT void gputap_markers_name_thread(const char* name) {
  if (const gputap_hooks* hooks = GPUTAP_HOOKS_) hooks->name_thread(syscall(SYS_gettid), name);
}
