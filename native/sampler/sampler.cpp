// The thread that samples all processes of a recording. The Python side is _native/sampler.py.
//
// It runs in the collector, since Yama lets only a program's ancestors read its memory.
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <mutex>
#include <random>
#include <thread>

#include "export.h"
#include "sampler/clock.h"
#include "sampler/pacer.h"
#include "sampler/target.h"

namespace gputap::sampler {
namespace {

constexpr uint64_t kFlushPeriodNs = kSecond / 5;
// Waits are long or many, so they need no higher rate than this.
constexpr uint64_t kMinWaitPeriodNs = 10 * kMillisecond;
// The kernel's timer cannot jitter. An odd period avoids lockstep with a program's round one. It is
// shorter rather than longer, since programs overshoot theirs.
constexpr double kPeriodSkew = 0.98371;
// Waking us can cost the program more than its sample does. So from this long before one is due we
// sleep on a timer instead of in epoll, so the kernel has no waiter to wake.
constexpr uint64_t kTimerSleepNs = 250'000;

// Never closed: symbols are read through these descriptors when the spools are ingested.
unwind::CodeFiles& code_files() {
  static auto* files = new unwind::CodeFiles;
  return *files;
}

// Since Linux 6.12, a thread that asks for a short time slice gets a CPU sooner when it wakes.
void request_low_wakeup_latency() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{sizeof attributes, SCHED_OTHER, 0, getpriority(PRIO_PROCESS, 0), 0,
               kMillisecond / 10, 0,           0};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
  prctl(PR_SET_TIMERSLACK, 1);
}

timespec as_timespec(uint64_t time) { return {time_t(time / kSecond), long(time % kSecond)}; }

class Sampler {
 public:
  Sampler(double hertz, uint64_t window_ns)
      : events(kSecond / hertz * kPeriodSkew, epoll_.get()), window_ns_(window_ns) {
    epoll_event interest{EPOLLIN | EPOLLET, {}};
    epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, timer_.get(), &interest);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    thread_ = std::thread([this] { run(); });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  ~Sampler() {
    {
      const std::lock_guard lock(mutex_);
      is_ending_ = true;
      wake_at(now());
    }
    thread_.join();
  }

  void watch(int pid, const char* folder) {
    const std::lock_guard lock(mutex_);
    targets_[pid] = std::make_unique<Target>(pid, events, code_files(), Output(folder, window_ns_));
    if (targets_.size() == 1) {
      next_poll_ = now();
      wake_at(next_poll_);
    }
  }

  uint64_t size(int pid) {
    const std::lock_guard lock(mutex_);
    return targets_.at(pid)->output.size();
  }

  int unwatch(int pid, bool* has_run) {
    const std::lock_guard lock(mutex_);
    drain();
    const std::unique_ptr<Target> target = std::move(targets_.extract(pid).mapped());
    target->poll(poll_interval());
    target->finish();
    *has_run = target->output.has_running_samples();
    return target->output.error();
  }

 private:
  void run() {
    pthread_setname_np(pthread_self(), "gputap-sampler");
    request_low_wakeup_latency();
    for (epoll_event ready[64];;) {
      epoll_wait(epoll_.get(), ready, std::size(ready), -1);
      std::unique_lock lock(mutex_);
      if (is_ending_) return;
      drain();
      if (now() >= next_poll_) poll();
      const uint64_t time = now(), due = pacer_.due(time);
      if (!events.wakes_for_each()) {
        wake_at(is_paced() ? std::min(next_poll_, pacer_.next(time)) : next_poll_);
      } else if (due - kTimerSleepNs > time) {
        wake_at(std::min(next_poll_, due - kTimerSleepNs));
      } else {
        wake_at(next_poll_);
        lock.unlock();
        const timespec until = as_timespec(due);
        clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &until, nullptr);
      }
    }
  }

  bool is_paced() const {
    return !events.open_error() && !events.wakes_for_each() &&
           std::any_of(targets_.begin(), targets_.end(),
                       [](const auto& entry) { return entry.second->has_python(); });
  }

  void drain() {
    const bool is_pacing = events.wakes_for_each() || is_paced();
    for (const Record& record : events.take()) {
      if (is_pacing && record.header->type == PERF_RECORD_SAMPLE) pacer_.on_sample(record.time);
      if (record.header->type == PERF_RECORD_LOST) {
        const std::vector<Target*> writers = writers_of(record.ring);
        for (Target* target : writers) target->on_lost_record(record, writers.size() == 1);
        continue;
      }
      for (const auto& [pid, target] : targets_)
        if (target->owns(record.event)) target->handle(record);
    }
    for (const RingBuffer* full : events.release())
      for (Target* target : writers_of(full)) target->on_full_ring();
  }

  std::vector<Target*> writers_of(const RingBuffer* ring) const {
    std::vector<Target*> found;
    for (const auto& [pid, target] : targets_)
      if (target->writes_to(ring)) found.push_back(target.get());
    return found;
  }

  uint64_t poll_interval() const {
    const bool is_fallback = std::any_of(targets_.begin(), targets_.end(), [](const auto& entry) {
      return entry.second->has_unsampled_threads();
    });
    return std::max(events.period_ns(), is_fallback ? 0 : kMinWaitPeriodNs);
  }

  void poll() {
    const uint64_t start = now(), interval = poll_interval();
    const bool is_flushing = start >= next_flush_;
    if (is_flushing) next_flush_ = start + kFlushPeriodNs;
    for (const auto& [pid, target] : targets_) {
      target->poll(interval);
      if (is_flushing) target->output.flush();
      drain();
    }
    // However many threads there are, polling leaves half of our time for samples.
    const uint64_t pause = std::uniform_int_distribution(interval / 2, interval * 3 / 2)(random_);
    next_poll_ = start + std::max(pause, 2 * (now() - start));
  }

  void wake_at(uint64_t time) {
    if (std::exchange(timer_set_to_, time) == time) return;
    const itimerspec when{{}, as_timespec(time)};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &when, nullptr);
  }

  Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
  Descriptor timer_{timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC)};

 public:
  Events events;

 private:
  const uint64_t window_ns_;
  std::mutex mutex_;
  std::map<int, std::unique_ptr<Target>> targets_;
  Pacer pacer_{events.period_ns()};
  std::minstd_rand random_;
  uint64_t next_poll_ = 0, next_flush_ = 0, timer_set_to_ = 0;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace
}  // namespace gputap::sampler

using gputap::sampler::Sampler;

GPUTAP_EXPORT Sampler* gputap_sampler_open(double hertz, uint64_t window_ns) {
  return new Sampler(hertz, window_ns);
}

GPUTAP_EXPORT int gputap_sampler_refusal(Sampler* sampler) { return sampler->events.open_error(); }

GPUTAP_EXPORT bool gputap_sampler_sees_kernel(Sampler* sampler) {
  return sampler->events.samples_kernel();
}

GPUTAP_EXPORT void gputap_sampler_watch(Sampler* sampler, int pid, const char* folder) {
  sampler->watch(pid, folder);
}

GPUTAP_EXPORT uint64_t gputap_sampler_size(Sampler* sampler, int pid) { return sampler->size(pid); }

// Returns why not all could be written, or zero.
GPUTAP_EXPORT int gputap_sampler_unwatch(Sampler* sampler, int pid, bool* has_run) {
  return sampler->unwatch(pid, has_run);
}

GPUTAP_EXPORT void gputap_sampler_close(Sampler* sampler) { delete sampler; }
