// usage: restricted HOW   Gives up something, then marks and answers each line of input.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gputap.h"

static int die_on(int first, int second) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, second, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

int main(int count, char** arguments) {
  const char* how = arguments[count - 1];
  if (!strcmp(how, "no-threads") && die_on(SYS_clone, SYS_clone3)) return 1;
  if (!strcmp(how, "no-reboot") && die_on(SYS_reboot, SYS_kexec_load)) return 1;
  if (!strcmp(how, "traced") && ptrace(PTRACE_TRACEME, 0, 0, 0)) return 1;
  for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    gputap_mark("line");
    printf("%d\n", getpid());
  }
  return 0;
}
