// Preloaded, it refuses PERF_FORMAT_LOST as Linux did before 6.0.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

typedef long Call(long, long, long, long, long, long, long);

__attribute__((visibility("default"))) long syscall(long number, long a, long b, long c, long d,
                                                    long e, long f) {
  if (number == SYS_perf_event_open && ((struct perf_event_attr*)a)->read_format >= 1 << 4)
    return errno = EINVAL, -1;
  return ((Call*)dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
}
