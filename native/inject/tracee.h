// One thread under ptrace. If we die, the kernel resumes it, and delivers its pending signal.
#pragma once

#include <sys/user.h>

#include <cstdint>

#include "inject/outcome.h"

namespace gputap::inject {

using Registers = user_regs_struct;

class Tracee {
 public:
  enum Stop { kInterrupted, kSyscall, kSignal, kGroupStop, kGone, kTimedOut };

  explicit Tracee(int tid) : tid_(tid) {}
  Tracee(const Tracee&) = delete;
  ~Tracee() { detach(); }

  // False if the thread has ended, or cannot be traced just now.
  bool seize();
  void interrupt();
  Stop wait(Deadline deadline);
  // Runs to the next system call's entry or exit, with the signal that stopped it, if one did.
  void step_to_syscall();
  void detach();

  Registers registers() const;
  bool set_registers(const Registers& registers);
  // Whether it is inside a restartable sequence, which the kernel must be able to abort.
  bool is_in_rseq(uint64_t address) const;
  int tid() const { return tid_; }

 private:
  int tid_;
  int signal_ = 0;
  bool is_seized_ = false;
};

class Memory {
 public:
  explicit Memory(int tid);
  Memory(const Memory&) = delete;
  ~Memory();
  std::string read(uint64_t address, size_t size) const;
  uint64_t word(uint64_t address) const;
  bool write(uint64_t address, const std::string& bytes);

 private:
  int fd_;
};

}  // namespace gputap::inject
