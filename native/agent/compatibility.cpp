#include "agent/compatibility.h"

#include <fcntl.h>
#include <link.h>
#include <sys/prctl.h>

#include <cstdarg>
#include <cstdlib>

#include "agent/texts.h"
#include "agent/transport.h"
#include "export.h"

extern "C" {
__attribute__((weak, visibility("default"))) const char* gnu_get_libc_version();
__attribute__((weak, visibility("default"))) void __msan_init();
}

namespace gputap::agent {
namespace {

std::atomic<bool> asked_for_filter;

// ThreadSanitizer crashes in threads that it did not see start, and reports our lock-free code.
bool has_thread_sanitizer() {
#ifdef __SANITIZE_THREAD__
  return false;
#else
  // A static runtime exports only its interceptors. No other sanitizer has this one.
  const char* owner = library_at(reinterpret_cast<void*>(pthread_spin_trylock));
  return !*owner || std::strstr(owner, "libtsan") || std::strstr(owner, "clang_rt.tsan");
#endif
}

// A number in /proc/self/status, which may be of any length. Zero if absent, -1 if unreadable.
int status_field(const char* label) {
  const int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  int value = 0;
  const char* unmatched = label;
  char text[512];
  for (ssize_t size; (size = read(fd, text, sizeof text)) > 0;) {
    for (ssize_t i = 0; i < size; ++i) {
      if (text[i] == '\n')
        unmatched = label;
      else if (unmatched && *unmatched)
        unmatched = text[i] == *unmatched ? unmatched + 1 : nullptr;
      else if (unmatched)
        value = value * 10 + (text[i] - '0');
    }
  }
  close(fd);
  return value;
}

const char* after_prefix(const char* text, const char* prefix) {
  for (; *prefix; ++prefix, ++text)
    if (*text != *prefix) return nullptr;
  return text;
}

void before_self_sandboxing() {
  KeepErrno keep;
  // The child of a fork connects here, while it still can.
  if (!asked_for_filter)
    note("seccomp", "the process sandboxed itself, so children that it forks are not recorded");
  asked_for_filter = true;
}

}  // namespace

const char* incompatibility() {
  if (!gnu_get_libc_version) return "musl";
  return __msan_init || has_thread_sanitizer() ? "sanitizer" : nullptr;
}

bool has_unknown_seccomp_filter() {
  // Read once, since a program may change its environment before it forks.
  static int known = -1;
  if (known < 0) {
    const char* digit = secure_getenv("GPUTAP_SECCOMP_FILTERS");
    if (!digit) return false;
    for (known = 0; *digit; ++digit) known = known * 10 + (*digit - '0');
  }
  if (asked_for_filter) return true;
  // Kernels before 5.9 give only the mode.
  const int count = status_field(known ? "Seccomp_filters:\t" : "Seccomp:\t");
  return count < 0 || count > known;
}

bool is_self_sandboxed() { return asked_for_filter; }

OtherPreloads other_preloads() {
  for (char** entry = environ; entry && *entry; ++entry) {
    bool has_agent = false, has_separator = false;
    for (const char* at = after_prefix(*entry, "LD_PRELOAD="); at && *at; ++at) {
      has_separator |= *at == ':' || *at == ' ';
      if (has_agent || !after_prefix(at, "libgputap_agent")) continue;
      if (has_separator) return OtherPreloads::kEarlier;
      has_agent = true;
    }
    if (has_agent && has_separator) return OtherPreloads::kOnlyLater;
  }
  return OtherPreloads::kNone;
}

// Unlike dladdr, this searches no symbols.
const char* library_at(const void* address) {
  struct Search {
    uintptr_t address;
    const char* path;
  } search{uintptr_t(address), ""};
  dl_iterate_phdr(
      [](dl_phdr_info* file, size_t, void* raw) {
        auto& search = *static_cast<Search*>(raw);
        for (int i = 0; i < file->dlpi_phnum; ++i) {
          const auto& segment = file->dlpi_phdr[i];
          if (segment.p_type == PT_LOAD &&
              search.address - (file->dlpi_addr + segment.p_vaddr) < segment.p_memsz) {
            search.path = file->dlpi_name;
            return 1;
          }
        }
        return 0;
      },
      &search);
  return search.path;
}

}  // namespace gputap::agent

// An unprivileged process must set no_new_privs before it installs a filter, by whichever call.
GPUTAP_EXPORT __attribute__((no_sanitize("address"))) int prctl(int option, ...) noexcept {
  unsigned long values[4];
  va_list list;
  va_start(list, option);
  for (unsigned long& value : values) value = va_arg(list, unsigned long);
  va_end(list);
  if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
    gputap::agent::before_self_sandboxing();
  // Not through dlsym, which is unsafe between a fork and an exec.
  return syscall(SYS_prctl, option, values[0], values[1], values[2], values[3]);
}
