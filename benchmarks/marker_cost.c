// Prints the nanoseconds of a clock read and of a range, and the kB resident, every 5 million
// ranges.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "gputap.h"

enum { kRound = 20000, kRounds = 250 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static double median(double* values) {
  qsort(values, kRounds, sizeof *values, ascending);
  return values[kRounds / 2];
}

static long resident_kb(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  if (fscanf(file, "%*d %ld", &pages) != 1) abort();
  fclose(file);
  return pages * getpagesize() / 1024;
}

int main(int count, char** arguments) {
  for (int report = atoi(arguments[count - 1]); report--;) {
    double clocks[kRounds], ranges[kRounds];
    for (int round = 0; round < kRounds; ++round) {
      struct timespec time;
      const double start = now();
      for (int i = 0; i < kRound; ++i) clock_gettime(CLOCK_BOOTTIME, &time);
      const double middle = now();
      for (int i = 0; i < kRound; ++i) gputap_push("step"), gputap_pop();
      clocks[round] = (middle - start) / kRound;
      ranges[round] = (now() - middle) / kRound;
      // A dropped record would be cheaper, so the collector must keep up.
      usleep(2000);
    }
    printf("%f %f %ld\n", median(clocks), median(ranges), resident_kb());
  }
}
