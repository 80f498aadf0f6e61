// usage: fork_beside_worker [LIBRARY FUNCTION]...
//
// Calls those functions that exist, and then forks whenever gputap-worker holds the loader's lock.
// It prints how many children inherited that lock.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kForks = 12, kHoldMicroseconds = 20000, kChildSeconds = 20 };

typedef int Visit(struct dl_phdr_info*, size_t, void*);

static atomic_int holds;

static int hold_lock(struct dl_phdr_info* file, size_t size, void* data) {
  (void)file, (void)size, (void)data;
  ++holds;
  usleep(kHoldMicroseconds);
  return 1;
}

// Replaces libc's for all libraries, and makes the worker's microseconds in it long.
__attribute__((visibility("default"))) int dl_iterate_phdr(Visit* visit, void* data) {
  int (*real)(Visit*, void*) = dlsym(RTLD_NEXT, __func__);
  char thread[16];
  // TSan calls this as it starts, when the agent's own prctl cannot run yet.
  syscall(SYS_prctl, PR_GET_NAME, thread);
  if (strcmp(thread, "gputap-worker") == 0) real(hold_lock, NULL);
  return real(visit, data);
}

static int visit_none(struct dl_phdr_info* file, size_t size, void* data) {
  (void)file, (void)size, (void)data;
  return 1;
}

int main(int count, char** words) {
  for (int i = 1; i + 1 < count; i += 2) {
    int (*function)(long) = dlsym(dlopen(words[i], RTLD_NOW), words[i + 1]);
    if (function) function(0);
  }
  int hung = 0;
  for (int round = 0; round < kForks && !hung; ++round) {
    for (const int seen = holds; holds == seen;) usleep(100);
    if (fork() == 0) {
      alarm(kChildSeconds);
      dl_iterate_phdr(visit_none, NULL);
      _exit(0);
    }
    int status;
    wait(&status);
    hung += status != 0;
  }
  printf("%d hung\n", hung);
}
