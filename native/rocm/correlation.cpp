#include "rocm/correlation.h"

#include <algorithm>

#include "wire/records/gpu.h"

namespace gputap::rocm::correlation {
namespace {

// Far more than a GPU's queues and the SDK's buffers hold.
constexpr uint64_t kSlots = 1 << 16;

struct Slot {
  std::atomic<uint64_t> correlation_id;  // zero while it is being written
  std::atomic<bool> is_outstanding, is_reported;
  Work work;
};

Slot slots[kSlots];
std::atomic<uint64_t> last_id;
std::atomic<int64_t> outstanding, open_dispatches;

constexpr uint64_t kIdMask = (uint64_t{1} << 48) - 1;

// The bits above the id, so that an earlier recording's dispatch is not counted in this one.
uint64_t recording_tag() { return uint64_t{host->recording_id() % 0xffff + 1} << 48; }

// Null if it has been overwritten.
Slot* slot_of(uint64_t correlation_id) {
  Slot& slot = slots[correlation_id % kSlots];
  const bool is_its = slot.correlation_id.load(std::memory_order_acquire) == correlation_id;
  return correlation_id && is_its ? &slot : nullptr;
}

}  // namespace

uint64_t new_id() { return last_id.fetch_add(1, kRelaxed) + 1; }

void put(uint64_t correlation_id, const Work& work, bool is_outstanding) {
  Slot& slot = slots[correlation_id % kSlots];
  slot.correlation_id.store(0, kRelaxed);
  std::atomic_thread_fence(std::memory_order_release);
  const bool was_outstanding = slot.is_outstanding.exchange(is_outstanding, kRelaxed);
  const int change = is_outstanding - (was_outstanding && slot.work.recording == work.recording);
  if (change) outstanding.fetch_add(change, kRelaxed);
  slot.is_reported.store(false, kRelaxed);
  slot.work = work;
  slot.correlation_id.store(correlation_id, std::memory_order_release);
}

Work complete(uint64_t correlation_id) {
  Work unknown{};
  unknown.recording = host->recording_id();
  unknown.stream = wire::kNoStream;
  if (!correlation_id) return unknown;
  Slot& slot = slots[correlation_id % kSlots];
  if (slot.correlation_id.load(std::memory_order_acquire) != correlation_id) return unknown;
  const Work work = slot.work;
  std::atomic_thread_fence(std::memory_order_acquire);
  if (slot.correlation_id.load(kRelaxed) != correlation_id) return unknown;
  if (slot.is_outstanding.exchange(false, kRelaxed) && work.recording == unknown.recording)
    outstanding.fetch_sub(1, kRelaxed);
  return work;
}

bool expects_report(uint64_t correlation_id) {
  const Slot* slot = slot_of(correlation_id);
  return slot && (slot->is_outstanding.load(kRelaxed) || slot->work.expects_copy);
}

void set_reported(uint64_t correlation_id) {
  if (Slot* slot = slot_of(correlation_id)) slot->is_reported.store(true, kRelaxed);
}

bool is_reported(uint64_t correlation_id) {
  const Slot* slot = slot_of(correlation_id);
  return slot && slot->is_reported.load(kRelaxed);
}

uint64_t begin_dispatch(uint64_t correlation_id) {
  open_dispatches.fetch_add(1, kRelaxed);
  return recording_tag() | correlation_id;
}

Work end_dispatch(uint64_t number) {
  if ((number & ~kIdMask) == recording_tag()) open_dispatches.fetch_sub(1, kRelaxed);
  return complete(number & kIdMask);
}

uint64_t abandon_dispatches() { return std::max<int64_t>(open_dispatches.exchange(0), 0); }

bool is_any_outstanding() { return outstanding > 0 || open_dispatches > 0; }

void reset_outstanding() { outstanding = open_dispatches = 0; }

}  // namespace gputap::rocm::correlation
