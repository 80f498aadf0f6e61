#include "rocm/issued.h"

#include <algorithm>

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
std::atomic<int64_t> awaited, open_pieces;

constexpr uint64_t kTicketMask = (uint64_t{1} << 48) - 1;

// Goes above the ticket, so that a piece of an earlier recording ends none of this one's.
uint64_t recording_mark() { return uint64_t{host->recording_id() % 0xffff + 1} << 48; }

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

uint64_t begin_piece(uint64_t ticket) {
  open_pieces.fetch_add(1, kRelaxed);
  return recording_mark() | ticket;
}

Work end_piece(uint64_t number) {
  if ((number & ~kTicketMask) == recording_mark()) open_pieces.fetch_sub(1, kRelaxed);
  return settle(number & kTicketMask);
}

uint64_t abandon_pieces() { return std::max<int64_t>(open_pieces.exchange(0), 0); }

bool is_any_awaited() { return awaited > 0 || open_pieces > 0; }

void forget_awaited() { awaited = open_pieces = 0; }

}  // namespace gputap::rocm::issued
