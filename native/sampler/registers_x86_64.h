// The registers that a sample records.
#pragma once

#include <asm/perf_regs.h>

#include "unwind/registers_x86_64.h"

namespace gputap::sampler {

// perf gives ax, bx, cx, dx, si, di, bp, sp and ip, and then r8 to r15. These are DWARF's numbers.
constexpr unsigned kSampledRegisters[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
constexpr uint64_t kSampledRegisterMask = ((2 << PERF_REG_X86_IP) - 1) | 0xff << PERF_REG_X86_R8;

}  // namespace gputap::sampler
