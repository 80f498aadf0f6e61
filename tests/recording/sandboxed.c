// usage: sandboxed exec COMMAND... | self | fork   Runs under a filter that kills on `socket`,
// `memfd_create` and `prctl`, none of which the program itself calls.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gputap.h"

static int install_filter(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_seccomp, 1, 0, &filter);
}

int main(int count, char** arguments) {
  if (count < 2 || install_filter()) return 1;
  if (!strcmp(arguments[1], "exec")) return execvp(arguments[2], arguments + 2);
  if (!strcmp(arguments[1], "fork") && fork()) {
    int status;
    wait(&status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 2;
  }
  gputap_mark("sandboxed");
  return 7;
}
