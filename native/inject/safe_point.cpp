#include "inject/safe_point.h"

#include <sys/syscall.h>

#include "inject/syscalls.h"

namespace gputap::inject {
namespace {

constexpr long kErestartsys = 512, kErestartnohand = 514;

Wait wait_of(const Registers& r) {
  const uint64_t arguments[] = {r.rdi, r.rsi, r.rdx, r.r10};
  return classify_syscall(r.orig_rax, arguments);
}

// Before glibc 2.33, these wait just as libc's own locks do.
bool holds_no_libc_lock(const std::string& function) {
  for (const char* part : {"cond_wait", "sem_wait", "join", "barrier_wait", "syscall"})
    if (function.find(part) != function.npos) return true;
  return false;
}

bool may_be_lock(const Registers& r) {
  return r.orig_rax == SYS_futex || r.orig_rax == SYS_nanosleep ||
         r.orig_rax == SYS_clock_nanosleep || r.orig_rax == SYS_restart_syscall;
}

}  // namespace

bool will_restart(const Registers& registers) {
  const long error = -long(registers.rax);
  return long(registers.orig_rax) >= 0 &&
         ((error >= kErestartsys && error <= kErestartnohand) || error == kErestartRestartblock);
}

bool restart_interrupted_syscall(Tracee& tracee) {
  Registers registers = tracee.registers();
  const long call = registers.orig_rax;
  // These have had no effect if they fail with EINTR, as they do on sockets with a timeout.
  const bool is_repeatable = wait_of(registers) == Wait::kNeedsRestart || call == SYS_read ||
                             call == SYS_readv || call == SYS_write || call == SYS_writev ||
                             call == SYS_sendto || call == SYS_sendmsg || call == SYS_recvfrom ||
                             call == SYS_recvmsg || call == SYS_io_getevents;
  if (long(registers.rax) != -EINTR || !is_repeatable) return false;
  // If a signal of the program's is pending too, the kernel turns this back into EINTR.
  registers.rax = -kErestartnohand;
  tracee.set_registers(registers);
  return true;
}

const char* why_unsafe(Image& image, const Tracee& tracee) {
  const Registers registers = tracee.registers();
  const bool is_waiting = will_restart(registers);
  if (is_waiting && wait_of(registers) == Wait::kOther) return "threads were inside the kernel";
  if (tracee.is_in_rseq(registers.rip)) return "threads were in restartable sequences";
  if (!is_waiting && image.owner_of(registers.rip) == Owner::kLibc)
    return "threads were inside libc";

  const std::vector<Frame> frames = image.unwind(tracee.tid());
  std::vector<Owner> owners;
  for (const Frame& frame : frames) owners.push_back(image.owner_of(frame.address));
  for (size_t i = 0; i < frames.size(); ++i) {
    if (frames[i].was_interrupted_by_signal) return "threads were in signal handlers";
    if (owners[i] == Owner::kUnknown || owners[i] == Owner::kNotYetRead)
      return "threads were in code with no unwind tables";
    if (owners[i] == Owner::kForbidden) return "threads were inside the loader or the allocator";
    if (owners[i] == Owner::kAllocatorProgram && (!is_waiting || may_be_lock(registers)))
      return "the program has its own allocator, and no thread waited for input";
  }

  // A safe stack is, innermost first: libc's wait, if any; the program; libc's thread start
  // routine; and `_start`, if any.
  size_t next = 0;
  const auto skip = [&](bool libc) {
    const size_t first = next;
    while (next < owners.size() && (owners[next] == Owner::kLibc) == libc) ++next;
    return next - first;
  };
  const size_t waiting = skip(true), own = skip(false), starting = skip(true), entry = skip(false);
  if (!own || !starting) return "stacks could not be unwound";
  if (entry > 1 || next < owners.size()) return "threads were in callbacks from libc";
  if (waiting && wait_of(registers) == Wait::kMaybeLock &&
      !holds_no_libc_lock(image.function_at(frames[waiting - 1].address)))
    return "threads were waiting for locks";
  return nullptr;
}

}  // namespace gputap::inject
