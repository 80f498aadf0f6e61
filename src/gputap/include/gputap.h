/* gputap's markers for C and C++. There is nothing to link: they cost one load and one branch until
 * gputap comes, by `gputap run` or by a later `gputap attach`.
 *
 *   gputap_push("step");
 *   gputap_argument size = gputap_int("bytes", 4096);
 *   gputap_mark_with("loaded", &size, 1);
 *   gputap_pop();
 *
 * Names and arguments are copied during the call. Any thread may call these, and errno is kept.
 */
#ifndef GPUTAP_H
#define GPUTAP_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gputap_argument {
  const char* name;
  char type;
  union {
    int64_t integer;
    double real;
    const char* text;
  } value;
} gputap_argument;

/* Names a range from gputap_start. */
typedef uint64_t gputap_range_id;

/* Not for programs: what an agent provides. Later versions get a slot and a note of their own. */
struct gputap_hooks {
  void (*push)(uint32_t scope, const char* name, const gputap_argument* arguments, int count);
  void (*pop)(uint32_t scope);
  gputap_range_id (*start)(const char* name, const gputap_argument* arguments, int count);
  void (*end)(gputap_range_id range);
  void (*mark)(const char* name, const gputap_argument* arguments, int count);
  void (*name_thread)(uint32_t system_tid, const char* name);
};

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__) || defined(GPUTAP_DISABLE)
#define GPUTAP_HOOKS_ ((const struct gputap_hooks*)0)
#else
/* The loader fills the slot if an agent is there first. A later agent finds it by the note. */
extern const struct gputap_hooks gputap_hooks_v1 __attribute__((weak, visibility("default")));
__attribute__((weak, used, visibility("hidden"))) const struct gputap_hooks* gputap_slot_v1 =
    &gputap_hooks_v1;
__asm__(
    ".pushsection .note.gputap, \"a\", %note\n"
    ".balign 4\n"
    ".long 7, 4, 1\n"
    ".asciz \"gputap\"\n"
    ".balign 4\n"
    ".long gputap_slot_v1 - .\n"
    ".popsection");
#define GPUTAP_HOOKS_ __atomic_load_n(&gputap_slot_v1, __ATOMIC_ACQUIRE)
#endif

static inline gputap_argument gputap_int(const char* name, int64_t value) {
  gputap_argument argument = {name, 'i', {value}};
  return argument;
}

static inline gputap_argument gputap_real(const char* name, double value) {
  gputap_argument argument = {name, 'f', {0}};
  argument.value.real = value;
  return argument;
}

static inline gputap_argument gputap_text(const char* name, const char* value) {
  gputap_argument argument = {name, 's', {0}};
  argument.value.text = value;
  return argument;
}

/* Opens a range on this thread's stack. */
static inline void gputap_push_with(const char* name, const gputap_argument* arguments, int count) {
  const struct gputap_hooks* hooks = GPUTAP_HOOKS_;
  if (hooks) hooks->push(0, name, arguments, count);
}

static inline void gputap_push(const char* name) { gputap_push_with(name, 0, 0); }

/* Closes the range that this thread opened last. */
static inline void gputap_pop(void) {
  const struct gputap_hooks* hooks = GPUTAP_HOOKS_;
  if (hooks) hooks->pop(0);
}

/* Opens a range that may overlap others, and that any thread may end. */
static inline gputap_range_id gputap_start_with(const char* name, const gputap_argument* arguments,
                                                int count) {
  const struct gputap_hooks* hooks = GPUTAP_HOOKS_;
  return hooks ? hooks->start(name, arguments, count) : 0;
}

static inline gputap_range_id gputap_start(const char* name) {
  return gputap_start_with(name, 0, 0);
}

static inline void gputap_end(gputap_range_id range) {
  const struct gputap_hooks* hooks = GPUTAP_HOOKS_;
  if (hooks) hooks->end(range);
}

/* Records an instant. */
static inline void gputap_mark_with(const char* name, const gputap_argument* arguments, int count) {
  const struct gputap_hooks* hooks = GPUTAP_HOOKS_;
  if (hooks) hooks->mark(name, arguments, count);
}

static inline void gputap_mark(const char* name) { gputap_mark_with(name, 0, 0); }

#ifdef __cplusplus
}

namespace gputap {

/* A range that lasts as long as its scope. */
class Range {
 public:
  explicit Range(const char* name, const gputap_argument* arguments = 0, int count = 0)
      : id_(gputap_start_with(name, arguments, count)) {}
  ~Range() { gputap_end(id_); }

 private:
  Range(const Range&);
  Range& operator=(const Range&);
  gputap_range_id id_;
};

}  // namespace gputap
#endif

#endif
