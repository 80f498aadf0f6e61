#include "inject/tracee.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>

namespace gputap::inject {
namespace {

constexpr int kEventStop = 128;
constexpr long kGetRseqConfiguration = 0x420f;

}  // namespace

std::string read_proc(int pid, const std::string& name) {
  std::ostringstream text;
  text << std::ifstream("/proc/" + std::to_string(pid) + "/" + name).rdbuf();
  return text.str();
}

bool Tracee::seize() {
  is_seized_ = ptrace(PTRACE_SEIZE, tid_, 0, PTRACE_O_TRACESYSGOOD) == 0;
  if (is_seized_ || errno == ESRCH) return is_seized_;
  // A thread that is ending is refused in the same way.
  const std::string status = read_proc(tid_, "status");
  if (status.find("VmSize:") == status.npos) return false;
  throw Outcome{"denied"};
}

void Tracee::interrupt() { ptrace(PTRACE_INTERRUPT, tid_, 0, 0); }

Tracee::Stop Tracee::wait(Deadline deadline) {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  for (;;) {
    siginfo_t event{};
    // WNOWAIT leaves a signal with the thread, so that it is delivered even if we die.
    if (waitid(P_PID, tid_, &event, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0 ||
        (event.si_pid && event.si_code != CLD_TRAPPED && event.si_code != CLD_STOPPED)) {
      waitpid(tid_, nullptr, WNOHANG | __WALL);
      is_seized_ = false;
      return kGone;
    }
    if (event.si_pid) {
      const int number = event.si_status & 0xff;
      signal_ = 0;
      if (event.si_status >> 8 == kEventStop) return number == SIGTRAP ? kInterrupted : kGroupStop;
      if (number == (SIGTRAP | 0x80)) return kSyscall;
      signal_ = number;
      return kSignal;
    }
    if (Clock::now() >= deadline) return kTimedOut;
    const timespec pause{0, 2'000'000};
    sigtimedwait(&child, nullptr, &pause);
  }
}

void Tracee::step_to_syscall() {
  ptrace(PTRACE_SYSCALL, tid_, 0, signal_);
  signal_ = 0;
}

void Tracee::detach() {
  if (is_seized_ && ptrace(PTRACE_DETACH, tid_, 0, signal_) != 0)
    waitpid(tid_, nullptr, WNOHANG | __WALL);
  is_seized_ = false;
}

Registers Tracee::registers() const {
  Registers registers{};
  ptrace(PTRACE_GETREGS, tid_, 0, &registers);
  return registers;
}

bool Tracee::set_registers(const Registers& registers) {
  return ptrace(PTRACE_SETREGS, tid_, 0, &registers) == 0;
}

bool Tracee::is_in_rseq(uint64_t address) const {
  struct {
    uint64_t area;
    uint32_t size, signature, flags, pad;
  } rseq{};
  if (syscall(SYS_ptrace, kGetRseqConfiguration, tid_, sizeof rseq, &rseq) < 0 || !rseq.area)
    return false;
  const Memory memory(tid_);
  const uint64_t section = memory.word(rseq.area + 8);
  return section && address - memory.word(section + 8) < memory.word(section + 16);
}

Memory::Memory(int tid)
    : fd_(open(("/proc/" + std::to_string(tid) + "/mem").c_str(), O_RDWR | O_CLOEXEC)) {
  if (fd_ < 0 && (errno == EACCES || errno == EPERM)) throw Outcome{"denied"};
}

Memory::~Memory() { close(fd_); }

std::string Memory::read(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(pread(fd_, bytes.data(), size, address), 0));
  return bytes;
}

uint64_t Memory::word(uint64_t address) const {
  uint64_t value = 0;
  return pread(fd_, &value, sizeof value, address) == sizeof value ? value : 0;
}

bool Memory::write(uint64_t address, const std::string& bytes) {
  return pwrite(fd_, bytes.data(), bytes.size(), address) == ssize_t(bytes.size());
}

}  // namespace gputap::inject
