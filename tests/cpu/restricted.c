// usage: cpu_restricted no-perf|no-privileges COMMAND...   Runs a command as a container would.
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char** words) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  if (count < 3) return 2;
  if (!strcmp(words[1], "no-perf") && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
                                       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)))
    return 1;
  if (!strcmp(words[1], "no-privileges"))
    for (int capability = 0; capability < 64; ++capability)
      if (capability != CAP_DAC_OVERRIDE) prctl(PR_CAPBSET_DROP, capability, 0, 0, 0);
  execvp(words[2], words + 2);
  return 127;
}
