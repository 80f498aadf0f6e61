#include <cstring>
#include <string_view>

#include "rocm/hook/slot.h"

namespace gputap::rocm::hook {

std::atomic<abi::Tracer>* slot_written_by(const void* setter) {
  const char* code = static_cast<const char*>(setter);
  const auto skip = [&](std::string_view bytes) {
    if (std::strncmp(code, bytes.data(), bytes.size()) != 0) return false;
    code += bytes.size();
    return true;
  };
  const auto operand = [&] {
    int32_t distance;
    std::memcpy(&distance, code, sizeof distance);
    code += sizeof distance;
    return const_cast<char*>(code) + distance;
  };
  const auto stores_at_rax = [&] { return skip("\x48\x89\x38") || skip("\x48\x87\x38"); };

  skip("\xf3\x0f\x1e\xfa");  // endbr64
  skip("\x55");              // push %rbp
  skip("\x48\x89\xe5");      // mov %rsp, %rbp
  void* slot = nullptr;
  if (skip("\x48\x89\x3d") || skip("\x48\x87\x3d")) {  // mov or xchg %rdi, slot(%rip)
    slot = operand();
  } else if (skip("\x48\x8d\x05")) {  // lea slot(%rip), %rax
    if (char* place = operand(); stores_at_rax()) slot = place;
  } else if (skip("\x48\x8b\x05")) {  // mov slot@GOTPCREL(%rip), %rax
    if (char* place = operand(); stores_at_rax()) std::memcpy(&slot, place, sizeof slot);
  }
  skip("\x5d");  // pop %rbp
  return skip("\xc3") ? static_cast<std::atomic<abi::Tracer>*>(slot) : nullptr;
}

}  // namespace gputap::rocm::hook
