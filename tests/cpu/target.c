// usage: cpu_target   Reads lines of "COMMAND NUMBER [WORD WORD]", and answers each when it is
// done.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "spin.h"

#define APART __attribute__((noinline))

static atomic_int interruptions;
static long quarter_ms = 1;

APART void three_quarters(void) { spin(3000 * quarter_ms); }
APART void one_quarter(void) { spin(1000 * quarter_ms); }

APART void split(long milliseconds) {
  for (long i = 0; i < milliseconds / 4 / quarter_ms; ++i) {
    three_quarters();
    one_quarter();
  }
}

APART void descend(long levels) {
  volatile char large[1024];
  large[0] = 0;
  levels ? descend(levels - 1) : spin(100000 + large[0]);
}

APART void handler(int number) { spin(100000 + number); }

APART void* idle(void* unused) {
  struct epoll_event event;
  static atomic_int shared = -1;
  if (shared < 0) shared = epoll_create1(0);
  for (;;)
    if (epoll_wait(shared, &event, 1, -1) < 0 && errno == EINTR) ++interruptions;
  return unused;
}

APART void* worker(void* milliseconds) {
  pthread_setname_np(pthread_self(), "worker");
  spin((long)milliseconds * 1000);
  return (void*)(long)gettid();
}

#ifdef STATIC
#define dlopen(path, flags) ((void*)(path))
#define dlsym(library, name) ((void*)(name))
#define dlclose(library) (void)(library)
#endif

APART void* in_plugin(const char* path, const char* name, long milliseconds) {
  void* library = dlopen(path, RTLD_NOW);
  void (*function)(long) = (void (*)(long))dlsym(library, name);
  function(milliseconds * 1000);
  dlclose(library);
  return function;
}

APART void nap(long milliseconds) { usleep(milliseconds * 1000); }

int main(void) {
  char line[4096], command[32], path[4000], name[32];
  pthread_t thread;
  signal(SIGUSR1, handler);
  setlinebuf(stdout);
  puts("ready");
  for (long number; fgets(line, sizeof line, stdin);) {
    void* answer = NULL;
    sscanf(line, "%31s %ld %31s %3999[^\n]", command, &number, name, path);
    if (!strcmp(command, "quarter")) quarter_ms = number;
    if (!strcmp(command, "split")) split(number);
    if (!strcmp(command, "descend")) descend(number);
    if (!strcmp(command, "signal")) raise(SIGUSR1);
    if (!strcmp(command, "nap")) nap(number);
    if (!strcmp(command, "plugin")) answer = in_plugin(path, name, number);
    if (!strcmp(command, "interruptions")) answer = (void*)(long)interruptions;
    if (!strcmp(command, "idle"))
      while (number--) pthread_create(&thread, NULL, idle, NULL);
    if (!strcmp(command, "worker")) {
      pthread_create(&thread, NULL, worker, (void*)number);
      pthread_join(thread, &answer);
    }
    printf("%ld\n", (long)answer);
  }
}
