// usage: stuck CASE...   Starts a thread named for each case. The first runs on the main thread.
// It prints "ready" once all have begun, and "harmed" if a call fails or returns early.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t all_begun;
static pthread_t last_thread;
static atomic_int is_gpu_done;

static void begin(void) {
  if (pthread_barrier_wait(&all_begun)) puts("ready");
}

static int unused_pipe(int end) {
  int ends[2];
  return pipe(ends) ? -1 : ends[end];
}

KEPT static void left_first(void) {
  pthread_mutex_lock(&left);
  begin();
  pthread_mutex_lock(&right);  // wants right
}

KEPT static void right_first(void) {
  pthread_mutex_lock(&right);
  begin();
  pthread_mutex_lock(&left);  // wants left
}

KEPT static void impatient(void) {
  pthread_mutex_lock(&right);
  begin();
  pthread_mutex_timedlock(&left, &(struct timespec){time(NULL) + 3600, 0});
}

KEPT static void abandoner(void) {
  pthread_mutex_lock(&right);
  begin();
  pthread_exit(NULL);
}

KEPT static void writer(void) { pthread_rwlock_wrlock(&table), begin(), pause(); }
KEPT static void reader(void) { begin(), pthread_rwlock_rdlock(&table); }
KEPT static void joiner(void) { begin(), pthread_join(last_thread, NULL); }
KEPT static void sleeper(void) { begin(), sleep(3600); }
KEPT static void poller(void) {
  begin(), poll(&(struct pollfd){unused_pipe(0), POLLIN, 0}, 1, 3600000);
}

KEPT static void pipe_reader(void) {
  char byte;
  begin();
  if (read(unused_pipe(0), &byte, 1)) return;  // reads
}

KEPT static void pipe_writer(void) {
  static char much[1 << 20];
  begin();
  if (write(unused_pipe(1), much, sizeof much)) return;
}

KEPT static void epoller(void) {
  struct epoll_event event = {EPOLLIN, {0}};
  const int watcher = epoll_create1(0);
  epoll_ctl(watcher, EPOLL_CTL_ADD, unused_pipe(0), &event);
  begin(), epoll_wait(watcher, &event, 1, 3600000);
}

KEPT static void receiver(void) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  socklen_t size = sizeof address;
  const int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(server, &address, size) || listen(server, 1) || getsockname(server, &address, &size) ||
      connect(client, &address, size))
    return;
  setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){3600, 0}, sizeof(struct timeval));
  begin(), recv(client, &address, 1, 0);
}

KEPT static void parent(void) {
  const pid_t child = fork();
  if (!child) pause();
  begin(), waitpid(child, NULL, 0);
}

KEPT static void worker(void) {
  begin();
  for (volatile long count = 0;;) ++count;
}

KEPT static void napper(void) {
  for (begin(); usleep(20000) == 0;) continue;
}

// Spins as the real one does.
KEPT static void spin(long turns) {
  while (turns-- && !is_gpu_done) continue;
}

KEPT void cudaStreamSynchronize(long turns) { spin(turns); }

KEPT static void gpu_waiter(void) {
  begin();
  cudaStreamSynchronize(-1);  // synchronizes
}

KEPT static void gpu_user(void) {
  begin();
  for (volatile long step = 0;; ++step) cudaStreamSynchronize(10000000);
}

#define CASE(name) {#name, name}
static const struct {
  const char* name;
  void (*run)(void);
} cases[] = {CASE(left_first), CASE(right_first), CASE(impatient),   CASE(abandoner),
             CASE(writer),     CASE(reader),      CASE(joiner),      CASE(sleeper),
             CASE(poller),     CASE(pipe_reader), CASE(pipe_writer), CASE(epoller),
             CASE(receiver),   CASE(parent),      CASE(worker),      CASE(napper),
             CASE(gpu_waiter), CASE(gpu_user)};

static void* run(void* name) {
  pthread_setname_np(pthread_self(), name);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    if (!strcmp(cases[i].name, name)) cases[i].run();
  printf("harmed %s\n", (char*)name);
  exit(1);
}

int main(int count, char** names) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  pthread_barrier_init(&all_begun, NULL, count - 1);
  for (int i = 2; i < count; ++i) pthread_create(&last_thread, NULL, run, names[i]);
  run(names[1]);
}
