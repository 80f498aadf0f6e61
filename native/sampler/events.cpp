#include "sampler/events.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>

#include "sampler/clock.h"
#include "sampler/registers_x86_64.h"

namespace gputap::sampler {
namespace {

constexpr size_t kStackBytes = 32 << 10;
// With its registers, and the PERF_RECORD_LOST that may precede it.
constexpr size_t kSampleBytes = kStackBytes + 512;
// PERF_FORMAT_LOST, which came with Linux 6.0.
constexpr uint64_t kFormatLost = 1 << 4;
constexpr size_t kMinRingBytes = 128 << 10, kDefaultRingBytes = 512 << 10, kMaxRingBytes = 4 << 20;
constexpr size_t kMaxSharedRingBytes = 256 << 20;
// How long we may be kept from reading before samples are lost.
constexpr uint64_t kSlackNs = 200 * kMillisecond;
constexpr uint64_t kMinWakeupPeriodNs = 3 * kMillisecond;
// Opening an event interrupts the CPU on which its thread runs.
constexpr size_t kMaxInherited = 16384;

// `inherit_thread` came with Linux 5.13, after the headers of the oldest system that builds us.
void set_inherit_thread(perf_event_attr& attributes, bool threads_only) {
  auto* flags = &attributes.read_format + 1;
  *flags = (*flags & ~(1ull << 35)) | uint64_t{threads_only} << 35;
}

Descriptor open_event(const perf_event_attr& attributes, int tid, int cpu) {
  return Descriptor(syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC));
}

// The rest is for the collector's files and the libraries that we unwind through.
size_t raise_descriptor_limit() {
  rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur - std::min<rlim_t>(limit.rlim_cur, 48 + limit.rlim_cur / 4);
}

}  // namespace

Subscription::~Subscription() {
  events_.spare_descriptors_ += ids.size();
  events_.rings_.erase(ring_.get());
}

bool Subscription::writes_to(const RingBuffer* ring) const {
  if (ring_) return ring == ring_.get();
  return std::any_of(events_.by_cpu_.begin(), events_.by_cpu_.end(),
                     [&](const auto& entry) { return entry.second.get() == ring; });
}

uint64_t Subscription::take_lost() {
  if (!events_.counts_lost()) return 0;
  const auto lost_by = [](int event) {
    struct {
      uint64_t value, lost;
    } counts;
    return read(event, &counts, sizeof counts) == sizeof counts ? counts.lost : 0;
  };
  uint64_t total = ring_ ? lost_by(ring_->fd()) : 0;
  for (const Descriptor& event : descriptors_) total += lost_by(event.get());
  return total > lost_ ? total - std::exchange(lost_, total) : 0;
}

Events::Events(uint64_t period_ns, int epoll) : epoll_(epoll) {
  perf_event_attr& a = attributes_;
  a.size = sizeof a;
  a.type = PERF_TYPE_SOFTWARE;
  a.config = PERF_COUNT_SW_CPU_CLOCK;
  a.sample_period = period_ns;
  a.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                  PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  a.sample_regs_user = kSampledRegisterMask;
  a.sample_stack_user = kStackBytes;
  a.clockid = CLOCK_BOOTTIME;
  a.use_clockid = a.sample_id_all = a.exclude_hv = a.mmap = a.mmap2 = a.task = a.comm = 1;
  // Python's stack is read when we wake, and the sooner the likelier that it is still the same.
  // But waking us costs the program as much as the sample itself, so at high rates we set a timer.
  a.wakeup_events = period_ns >= kMinWakeupPeriodNs;
  a.inherit = 1;
  probe();
}

void Events::probe() {
  perf_event_attr& a = attributes_;
  a.disabled = 1;
  for (const bool is_user_only : {false, true}) {
    for (const bool threads_only : {true, false}) {
      a.exclude_kernel = is_user_only;
      set_inherit_thread(a, threads_only);
      open_error_ = open_event(a, 0, -1) ? 0 : errno;
      if (open_error_) continue;
      a.read_format = kFormatLost;
      if (!open_event(a, 0, -1)) a.read_format = 0;
      a.disabled = 0;
      return;
    }
  }
}

size_t Events::wanted_ring_size() const {
  size_t size = kDefaultRingBytes;
  while (size < kMaxRingBytes && size / kStackBytes * period_ns() < kSlackNs) size *= 2;
  return size;
}

void Events::watch(RingBuffer& ring) {
  // Edge-triggered, since the event of a thread that has ended is always ready.
  epoll_event interest{EPOLLIN | EPOLLET, {}};
  epoll_ctl(epoll_, EPOLL_CTL_ADD, ring.fd(), &interest);
  rings_.insert(&ring);
}

bool Events::map_shared_rings(size_t size) {
  perf_event_attr owner{};
  owner.size = sizeof owner;
  owner.type = PERF_TYPE_SOFTWARE;
  owner.config = PERF_COUNT_SW_DUMMY;
  owner.clockid = CLOCK_BOOTTIME;
  owner.use_clockid = owner.exclude_kernel = owner.exclude_hv = owner.disabled = 1;
  for (int cpu = 0, count = sysconf(_SC_NPROCESSORS_CONF); cpu < count; ++cpu) {
    Descriptor event = open_event(owner, getpid(), cpu);
    if (!event && errno == ENODEV) continue;
    std::unique_ptr<RingBuffer> ring = event ? RingBuffer::map(event, size) : nullptr;
    if (!ring) {
      by_cpu_.clear();
      return false;
    }
    by_cpu_.emplace_back(cpu, std::move(ring));
  }
  return true;
}

void Events::make_shared_rings() {
  const size_t cpus = sysconf(_SC_NPROCESSORS_CONF);
  size_t size = wanted_ring_size();
  while (size > kDefaultRingBytes && size * cpus > kMaxSharedRingBytes) size /= 2;
  while (size >= kMinRingBytes && !map_shared_rings(size)) size /= 2;
  for (const auto& [cpu, ring] : by_cpu_) watch(*ring);
  spare_descriptors_ -= by_cpu_.size();
}

bool Events::can_inherit(size_t threads) {
  if (!std::exchange(has_raised_limit_, true)) spare_descriptors_ = raise_descriptor_limit();
  // With room for the rings, and for threads that are created while we open the others' events.
  const size_t needed = (threads + threads / 8 + 2) * sysconf(_SC_NPROCESSORS_CONF);
  if (open_error_ || needed > std::min(spare_descriptors_, kMaxInherited)) return false;
  if (!std::exchange(has_tried_sharing_, true)) make_shared_rings();
  return !by_cpu_.empty();
}

std::unique_ptr<Subscription> Events::subscribe(int tid, bool is_inherited) {
  auto subscription = std::make_unique<Subscription>(*this);
  const auto fail = [&](int error) {
    subscription.reset();
    errno = error;
    return nullptr;
  };
  const auto count = [&](int fd) {
    ioctl(fd, PERF_EVENT_IOC_ID, &subscription->ids.emplace_back());
    --spare_descriptors_;
  };
  if (open_error_) return fail(open_error_);
  if (spare_descriptors_ < (is_inherited ? by_cpu_.size() : 1)) return fail(EMFILE);
  if (is_inherited) {
    for (const auto& [cpu, ring] : by_cpu_) {
      const Descriptor& event =
          subscription->descriptors_.emplace_back(open_event(attributes_, tid, cpu));
      if (!event || ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, ring->fd()) != 0)
        return fail(errno);
      count(event.get());
    }
    return subscription;
  }
  perf_event_attr per_thread = attributes_;
  per_thread.inherit = 0;
  set_inherit_thread(per_thread, false);
  Descriptor event = open_event(per_thread, tid, -1);
  if (!event) return fail(errno);
  // Small, since there are hundreds of them.
  for (size_t size = wanted_ring_size() / 4; size >= kMinRingBytes && !subscription->ring_;
       size /= 2)
    subscription->ring_ = RingBuffer::map(event, size);
  if (!subscription->ring_) return fail(ENOMEM);
  count(subscription->ring_->fd());
  watch(*subscription->ring_);
  return subscription;
}

const std::vector<Record>& Events::take() {
  // One limit for all rings, so that no sample comes before the mapping that it lies in.
  const uint64_t until = now();
  records_.clear();
  for (RingBuffer* ring : rings_) ring->take(until, records_);
  std::stable_sort(records_.begin(), records_.end(),
                   [](const Record& a, const Record& b) { return a.time < b.time; });
  return records_;
}

std::vector<const RingBuffer*> Events::release() {
  std::vector<const RingBuffer*> full;
  for (RingBuffer* ring : rings_)
    if (ring->release() < kSampleBytes) full.push_back(ring);
  return full;
}

}  // namespace gputap::sampler
