#include "rocm/issued.h"

#include "wire/records/gpu.h"

namespace gputap::rocm::issued {
namespace {

// Far more than a GPU's queues and the SDK's buffers hold.
constexpr uint64_t kSlots = 1 << 16;

struct Slot {
  std::atomic<uint64_t> ticket;  // zero while it is being written
  std::atomic<bool> is_awaited;
  Work work;
};

Slot slots[kSlots];
std::atomic<uint64_t> last_ticket;
std::atomic<int64_t> awaited;

}  // namespace

uint64_t new_ticket() { return last_ticket.fetch_add(1, kRelaxed) + 1; }

void put(uint64_t ticket, const Work& work, bool is_awaited) {
  Slot& slot = slots[ticket % kSlots];
  slot.ticket.store(0, kRelaxed);
  std::atomic_thread_fence(std::memory_order_release);
  const bool was_awaited = slot.is_awaited.exchange(is_awaited, kRelaxed);
  const int change = is_awaited - (was_awaited && slot.work.recording == work.recording);
  if (change) awaited.fetch_add(change, kRelaxed);
  slot.work = work;
  slot.ticket.store(ticket, std::memory_order_release);
}

Work settle(uint64_t ticket) {
  Work unknown{};
  unknown.recording = host->recording_id();
  unknown.stream = wire::kNoStream;
  if (!ticket) return unknown;
  Slot& slot = slots[ticket % kSlots];
  if (slot.ticket.load(std::memory_order_acquire) != ticket) return unknown;
  const Work work = slot.work;
  std::atomic_thread_fence(std::memory_order_acquire);
  if (slot.ticket.load(kRelaxed) != ticket) return unknown;
  if (slot.is_awaited.exchange(false, kRelaxed) && work.recording == unknown.recording)
    awaited.fetch_sub(1, kRelaxed);
  return work;
}

bool is_any_awaited() { return awaited > 0; }

void forget_awaited() { awaited = 0; }

}  // namespace gputap::rocm::issued
