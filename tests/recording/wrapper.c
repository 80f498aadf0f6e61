// A preloaded library whose wrappers of libc crash until its constructor has run.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

#define WRAP(result, name, parameters, arguments)              \
  static result(*real_##name) parameters;                      \
  __attribute__((constructor)) static void find_##name(void) { \
    real_##name = dlsym(RTLD_NEXT, #name);                     \
  }                                                            \
  __attribute__((visibility("default"))) result name parameters { return real_##name arguments; }

WRAP(char*, secure_getenv, (const char* name), (name))
WRAP(char*, strstr, (const char* text, const char* part), (text, part))
WRAP(int, socket, (int domain, int type, int protocol), (domain, type, protocol))
WRAP(int, close, (int fd), (fd))
WRAP(int, madvise, (void* address, size_t size, int advice), (address, size, advice))
