#include "rocm/markers.h"

#include <unordered_map>

#include "rocm/state.h"

namespace gputap::rocm::markers {
namespace {

// Distinct from NVTX's domains, which count from zero.
constexpr uint32_t kScope = 0x524f4354;

struct Ranges : std::unordered_map<uint64_t, Token> {};

void stop(uint64_t range) {
  const auto entry = with_table<Ranges>([&](Ranges& ranges) { return ranges.extract(range); });
  if (entry)
    host->leave(entry.mapped());
  else if (host->is_recording())
    host->lose("ranges_without_start", 1, "they began before the recording, or were ended twice");
}

}  // namespace

void record(abi::MarkerOperation operation, const char* message, uint64_t range) {
  switch (operation) {
    case abi::kMark:
      return host->mark(message, nullptr, 0);
    case abi::kPush:
      return host->push_range(kScope, message, nullptr, 0);
    case abi::kPop:
      return host->pop_range(kScope);
    case abi::kStart: {
      const Token token = host->start_range(message, nullptr, 0);
      return with_table<Ranges>([&](Ranges& ranges) { ranges[range] = token; });
    }
    case abi::kStop:
      return stop(range);
  }
}

}  // namespace gputap::rocm::markers
