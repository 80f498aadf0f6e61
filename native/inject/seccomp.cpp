#include "inject/seccomp.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <vector>

#include "inject/outcome.h"

namespace gputap::inject {
namespace {

constexpr long kGetFilter = 0x420c;
constexpr uint64_t kThreadFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                                  CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID |
                                  CLONE_CHILD_CLEARTID;
#define GPUTAP_CALL(name) {SYS_##name, #name}
constexpr std::pair<int, const char*> kCalls[] = {GPUTAP_CALL(clone),
                                                  GPUTAP_CALL(close),
                                                  GPUTAP_CALL(exit),
                                                  GPUTAP_CALL(fcntl),
                                                  GPUTAP_CALL(fstat),
                                                  GPUTAP_CALL(ftruncate),
                                                  GPUTAP_CALL(futex),
                                                  GPUTAP_CALL(get_robust_list),
                                                  GPUTAP_CALL(getpid),
                                                  GPUTAP_CALL(getppid),
                                                  GPUTAP_CALL(gettid),
                                                  GPUTAP_CALL(madvise),
                                                  GPUTAP_CALL(memfd_create),
                                                  GPUTAP_CALL(mmap),
                                                  GPUTAP_CALL(mprotect),
                                                  GPUTAP_CALL(munmap),
                                                  GPUTAP_CALL(newfstatat),
                                                  GPUTAP_CALL(openat),
                                                  GPUTAP_CALL(poll),
                                                  GPUTAP_CALL(prctl),
                                                  GPUTAP_CALL(pread64),
                                                  GPUTAP_CALL(prlimit64),
                                                  GPUTAP_CALL(read),
                                                  GPUTAP_CALL(rt_sigaction),
                                                  GPUTAP_CALL(rt_sigprocmask),
                                                  GPUTAP_CALL(set_robust_list),
                                                  GPUTAP_CALL(unshare),
                                                  GPUTAP_CALL(clock_gettime),
                                                  {334, "rseq"},
                                                  {435, "clone3"},
                                                  {436, "close_range"}};

int filter_count(int tid) {
  const std::string status = read_proc(tid, "status");
  const size_t count = status.find("Seccomp_filters:"), mode = status.find("Seccomp:");
  if (count != status.npos) return std::stoi(status.substr(count + 16));
  return mode != status.npos && std::stoi(status.substr(mode + 8)) != 0;
}

bool jump_is_taken(uint16_t test, uint32_t value, uint32_t operand) {
  if (test == BPF_JEQ) return value == operand;
  if (test == BPF_JGT) return value > operand;
  if (test == BPF_JGE) return value >= operand;
  return (value & operand) != 0;
}

// Interprets the BPF that filter compilers emit, and treats any other instruction as a kill.
uint32_t evaluate(const std::vector<sock_filter>& program, const seccomp_data& call) {
  uint32_t value = 0;
  for (size_t next = 0; next < program.size(); ++next) {
    const sock_filter& step = program[next];
    if (step.code == (BPF_RET | BPF_K)) return step.k;
    if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k <= sizeof call - sizeof value)
      std::memcpy(&value, reinterpret_cast<const char*>(&call) + step.k, sizeof value);
    else if (step.code == (BPF_ALU | BPF_AND | BPF_K))
      value &= step.k;
    else if (step.code == (BPF_JMP | BPF_JA))
      next += step.k;
    else if (BPF_CLASS(step.code) == BPF_JMP && BPF_SRC(step.code) == BPF_K)
      next += jump_is_taken(BPF_OP(step.code), value, step.k) ? step.jt : step.jf;
    else
      break;
  }
  return SECCOMP_RET_KILL;
}

}  // namespace

void check_seccomp(int tid) {
  // With no more filters than we have, they are the container's, under which we run too.
  const int count = filter_count(tid);
  if (count <= filter_count(getpid())) return;
  for (long index = 0;; ++index) {
    std::vector<sock_filter> program(BPF_MAXINSNS);
    const long size = syscall(SYS_ptrace, kGetFilter, tid, index, program.data());
    if (size < 0 && errno == ENOENT) return;
    if (size < 0) throw Outcome{"seccomp", "might kill it, and only root can read the filter"};
    program.resize(size);
    for (const auto& [number, name] : kCalls) {
      const seccomp_data call{
          number, AUDIT_ARCH_X86_64, 0, {number == SYS_clone ? kThreadFlags : 0}};
      // The actions that kill or trap are those below ERRNO, taken as signed.
      if (int32_t(evaluate(program, call) & 0xffff0000) < int32_t(SECCOMP_RET_ERRNO))
        throw Outcome{"seccomp", std::string("would kill it for calling ") + name};
    }
  }
}

}  // namespace gputap::inject
