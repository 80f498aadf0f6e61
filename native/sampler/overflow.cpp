// Counts the records that the kernel dropped from a full ring.
//
// PERF_RECORD_LOST is written only before the ring's next record, so perhaps never, and has the id
// of whichever event writes then. So we also watch for full rings, and read each event's count.
#include <algorithm>

#include "sampler/target.h"

namespace gputap::sampler {
namespace {

constexpr char kCause[] = "gputap got too little CPU time to read them; lower the rate";

struct LostRecord {
  perf_event_header header;
  uint64_t event, count;
};

}  // namespace

bool Target::writes_to(const RingBuffer* ring) const {
  const auto writes = [&](const auto& one) { return one && one->writes_to(ring); };
  if (is_inherited_) return !inherited_.empty() && writes(inherited_.front());
  return std::any_of(retired_.begin(), retired_.end(), writes) ||
         std::any_of(threads_.begin(), threads_.end(),
                     [&](const auto& entry) { return writes(entry.second.subscription); });
}

void Target::on_full_ring() {
  rescan_after_loss();
  if (!events_.counts_lost())
    output.lose("cpu_sample_buffers_full", "samples may have been dropped; lower the rate");
}

void Target::on_lost_record(const Record& record, bool is_only_writer) {
  rescan_after_loss();
  if (!events_.counts_lost() && is_only_writer)
    output.lose("cpu_samples", kCause, reinterpret_cast<const LostRecord*>(record.header)->count);
}

// The dropped records may have described mappings and threads.
void Target::rescan_after_loss() {
  has_lost_records_ = true;
  next_rescan_ = next_listing_ = 0;
}

void Target::count_lost() {
  for (const auto& subscription : inherited_) count_lost(*subscription);
  for (const auto& subscription : retired_) count_lost(*subscription);
  for (const auto& [tid, thread] : threads_)
    if (thread.subscription) count_lost(*thread.subscription);
}

void Target::count_lost(Subscription& subscription) {
  if (const uint64_t count = subscription.take_lost()) output.lose("cpu_samples", kCause, count);
}

}  // namespace gputap::sampler
