#pragma once

#include <time.h>

static inline long cpu_microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// By the thread's CPU clock, so that shares hold on a busy machine.
static inline __attribute__((always_inline)) void spin(long microseconds) {
  for (const long end = cpu_microseconds() + microseconds; cpu_microseconds() < end;)
    for (int i = 0; i < 50000; ++i) __asm__ volatile("");
}
