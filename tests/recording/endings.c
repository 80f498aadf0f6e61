// usage: endings HOW   Closes one range, leaves one open, and ends in the way named.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gputap.h"

int main(int count, char** arguments) {
  const char* how = arguments[count - 1];
  gputap_push("closed");
  gputap_pop();
  gputap_push("open");
  if (!strcmp(how, "_exit")) _exit(3);
  if (!strcmp(how, "abort")) abort();
  if (!strcmp(how, "segfault")) signal(SIGSEGV, SIG_DFL), raise(SIGSEGV);
  if (!strcmp(how, "kill")) raise(SIGKILL);
  if (!strcmp(how, "exec")) execl("/bin/sh", "sh", "-c", "exit 4", (char*)0);
  if (!strcmp(how, "pthread_exit")) pthread_exit(0);
  return 5;
}
