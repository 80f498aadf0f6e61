#include "inject/stub.h"

#include <sys/syscall.h>

#include <cstring>

#include "inject/safe_point.h"

extern "C" const char gputap_stub_start[], gputap_stub_masked[], gputap_stub_mapped[],
    gputap_stub_give_up[], gputap_stub_unmasked[], gputap_stub_slots[], gputap_stub_end[];

namespace gputap::inject {
namespace {

constexpr int kLockTimeoutMs = 50, kStubTimeoutMs = 10'000;
constexpr size_t kStatusSize = 16, kSyscallLength = 2;
constexpr const char* kFunctions[] = {"__errno_location",
                                      "pthread_attr_init",
                                      "pthread_attr_setstack",
                                      "pthread_create",
                                      "pthread_self",
                                      "pthread_detach",
                                      "__register_atfork",
                                      "dlopen",
                                      "dlsym",
                                      "dlerror"};

struct Slots {
  uint64_t resume, status;
  uint64_t functions[std::size(kFunctions)];
};

size_t offset_of(const char* label) { return uintptr_t(label) - uintptr_t(gputap_stub_start); }

}  // namespace

Stub::Stub(const Image& image, const Memory& memory, const std::string& agent_path)
    : code_(gputap_stub_start, offset_of(gputap_stub_end)) {
  Slots slots{};
  for (size_t i = 0; i < std::size(kFunctions); ++i)
    if (!(slots.functions[i] = image.libc_function(kFunctions[i])))
      throw Outcome{"no_libc", std::string("a glibc with ") + kFunctions[i]};
  code_ += agent_path + '\0';

  // An earlier stub may still be in use by its fork handler, so it is overwritten with the same
  // code.
  const std::string instructions = code_.substr(0, offset_of(gputap_stub_slots));
  for (const Span& span : image.segment_padding(true)) {
    if (span.size < code_.size()) continue;
    const std::string found = memory.read(span.start, code_.size());
    if (found.rfind(instructions, 0) == 0) {
      code_address_ = span.start;
      status_ = memory.word(code_address_ + offset_of(gputap_stub_slots) + offsetof(Slots, status));
      break;
    }
    if (!code_address_ && found == std::string(code_.size(), '\0')) code_address_ = span.start;
  }
  for (const Span& span : image.segment_padding(false))
    if (!status_ && span.size >= kStatusSize && !memory.word(span.start)) status_ = span.start;
  if (!code_address_ || !status_) throw Outcome{"no_room"};
  slots.status = status_;
  std::memcpy(&code_[offset_of(gputap_stub_slots)], &slots, sizeof slots);
}

uint64_t Stub::address_of(const char* label) const { return code_address_ + offset_of(label); }

bool Stub::run(Tracee& tracee, Memory& memory) const {
  const Registers original = tracee.registers();
  Registers entry = original;
  uint64_t resume = original.rip;
  if (will_restart(original)) {
    // Restart the system call as the kernel would, in case we die before restoring the registers.
    resume -= kSyscallLength;
    entry.rax =
        -long(original.rax) == kErestartRestartblock ? SYS_restart_syscall : original.orig_rax;
  }
  entry.rip = code_address_;
  entry.orig_rax = -1;
  std::string code = code_;
  std::memcpy(&code[offset_of(gputap_stub_slots)], &resume, sizeof resume);
  if (!memory.write(status_, std::string(kStatusSize, '\0')) || !memory.write(code_address_, code))
    throw Outcome{"denied"};
  return tracee.set_registers(entry) && trace_to_end(tracee, original);
}

bool Stub::trace_to_end(Tracee& tracee, const Registers& original) const {
  bool is_masked = false, has_given_up = false, is_entry = false, is_in_futex = false;
  Registers give_up = original;
  for (const Deadline deadline = after_ms(kStubTimeoutMs);;) {
    tracee.step_to_syscall();
    Tracee::Stop stop = tracee.wait(is_in_futex ? after_ms(kLockTimeoutMs) : deadline);
    const bool is_stuck = stop == Tracee::kTimedOut && is_in_futex;
    if (is_stuck) {
      tracee.interrupt();
      stop = tracee.wait(deadline);
    }
    if (stop == Tracee::kGone) throw Outcome{"exited"};
    // Our exit detaches the thread, and the stub finishes by itself.
    if (stop == Tracee::kTimedOut) throw Outcome{"load_pending"};
    if (stop != Tracee::kSyscall && is_masked) continue;
    const Registers now = tracee.registers();
    if (stop == Tracee::kSyscall) is_entry = !is_entry;
    is_in_futex = is_entry && now.orig_rax == SYS_futex;
    if (is_entry) continue;

    // With the original registers, the kernel chooses between a restart and EINTR as it would have.
    const bool is_done = stop == Tracee::kSyscall && now.rip == address_of(gputap_stub_unmasked);
    if (is_done || stop != Tracee::kSyscall) {
      tracee.set_registers(original);
      return is_done && !has_given_up;
    }
    is_masked |= now.rip == address_of(gputap_stub_masked);
    if (now.rip == address_of(gputap_stub_mapped)) {
      give_up.rbx = now.rax;
      give_up.rbp = give_up.rsp = now.rbp;
      give_up.rip = address_of(gputap_stub_give_up);
      give_up.eflags = now.eflags;
      give_up.orig_rax = -1;
    }
    // pthread_create waits for a lock whose holder may be waiting for this very thread. A waiter
    // that was woken must go on, or the wake-up would be lost.
    if (is_stuck && will_restart(now)) has_given_up = tracee.set_registers(give_up);
  }
}

Status Stub::status(const Memory& memory) const { return Status(uint32_t(memory.word(status_))); }

std::string Stub::failure(const Memory& memory) const {
  return memory.read(memory.word(status_ + 8), 512).c_str();
}

}  // namespace gputap::inject
