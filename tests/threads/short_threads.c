// usage: short_threads COUNT   Runs threads one after another. Each renames itself twice, and
// prints its system id, its handle and a time in its life.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void* live(void* number) {
  char name[32];
  struct timespec now;
  pthread_setname_np(pthread_self(), "unnamed");
  snprintf(name, sizeof name, "short-%ld", (long)number);
  pthread_setname_np(pthread_self(), name);
  clock_gettime(CLOCK_BOOTTIME, &now);
  printf("%ld %lu %ld\n", syscall(SYS_gettid), pthread_self(),
         now.tv_sec * 1000000000 + now.tv_nsec);
  return NULL;
}

int main(int argc, char** argv) {
  for (long number = 1; argc > 1 && number <= atol(argv[1]); ++number) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, live, (void*)number) || pthread_join(thread, NULL)) return 1;
  }
  return 0;
}
