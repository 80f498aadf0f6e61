// usage: gputap-inject PID AGENT_PATH MILLISECONDS
//
// Loads the agent into a running process, or refuses. Prints an Outcome's code, a tab and its
// detail.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <random>

#include "inject/safe_point.h"
#include "inject/seccomp.h"
#include "inject/stub.h"
#include "inject/syscalls.h"

namespace gputap::inject {
namespace {

constexpr int kStopTimeoutMs = 3000, kLoadTimeoutMs = 5000, kRefreshMs = 100;
constexpr useconds_t kRetryPauseUs = 300, kMaxJitterUs = 4000;
constexpr std::chrono::milliseconds kJitterPeriod{500};

// A thread under which /proc shows the process's memory. The first may have ended.
int live_thread(int pid) {
  std::error_code error;
  for (std::filesystem::directory_iterator next("/proc/" + std::to_string(pid) + "/task", error),
       end;
       !error && next != end; next.increment(error)) {
    const int tid = std::stoi(next->path().filename());
    const std::string status = read_proc(tid, "status");
    if (status.find("State:\tT") != status.npos) throw Outcome{"stopped"};
    if (status.find("VmSize:") != status.npos) return tid;
  }
  throw Outcome{"exited"};
}

class Injector {
 public:
  Injector(int pid, std::string agent_path) : pid_(pid), agent_path_(std::move(agent_path)) {}

  [[noreturn]] void run(Deadline deadline) {
    const auto start = Clock::now();
    for (; Clock::now() < deadline; usleep(kRetryPauseUs)) {
      if (Clock::now() >= next_refresh_) refresh();
      if (!stub_) continue;
      // An earlier injection may be waiting for the loader's lock.
      if (stub_->status(*memory_) == kLoading) await_agent();
      const std::vector<int> tids = rank_threads(pid_, *image_, stop_policy_);
      if (tids.empty() && refusal_.detail.empty())
        refusal_.detail = "threads were inside the kernel, or waiting for the loader";
      for (const int tid : tids) {
        bool has_restarted = false;
        if (try_thread(tid, has_restarted)) await_agent();
        // An attempt that hit unread symbols is repeated at once, so it barely extends a timeout.
        if (!image_->read_pending() && has_restarted) stop_policy_.on_restart(tid);
        if (Clock::now() >= deadline) break;
      }
      // On a core shared with the target, short pauses can fall in step with the scheduler's
      // tick, so that every stop finds a thread in the same place. Jitter breaks that but leaves
      // fewer attempts for rare safe points, so only every other period has it.
      const bool has_jitter = (Clock::now() - start) / kJitterPeriod % 2 == 1;
      if (has_jitter && !tids.empty()) usleep(random_() % kMaxJitterUs);
    }
    throw refusal_;
  }

 private:
  // The process may still be starting, load and unload libraries, or exec another program.
  void refresh() {
    const int tid = live_thread(pid_);
    if (const std::string auxv = read_proc(tid, "auxv"); !image_ || auxv != auxv_) {
      auxv_ = auxv;
      stub_.reset();
      image_.emplace(tid);
      memory_.emplace(tid);
    } else {
      image_->refresh();
    }
    next_refresh_ = after_ms(kRefreshMs);
    try {
      if (!stub_) stub_.emplace(*image_, *memory_, agent_path_);
      refusal_.code = "no_safe_point";
    } catch (const Outcome& failure) {
      refusal_ = failure;
    }
  }

  bool try_thread(int tid, bool& has_restarted) {
    Tracee tracee(tid);
    if (!tracee.seize()) return false;
    tracee.interrupt();
    const Tracee::Stop stop = tracee.wait(after_ms(kStopTimeoutMs));
    if (stop == Tracee::kGroupStop) throw Outcome{"stopped"};
    // A tracee that does not stop can be detached only by our exit.
    if (stop == Tracee::kTimedOut)
      throw Outcome{"no_safe_point", "a thread is stuck in the kernel"};
    if (stop != Tracee::kInterrupted) return false;
    stop_policy_.on_stop(tid, tracee.registers());
    has_restarted = restart_interrupted_syscall(tracee);
    if (read_proc(tid, "auxv") != auxv_) return false;
    if (const char* why = why_unsafe(*image_, tracee)) {
      refusal_.detail = why;
      return false;
    }
    check_seccomp(tid);
    return stub_->run(tracee, *memory_);
  }

  [[noreturn]] void await_agent() {
    for (const Deadline deadline = after_ms(kLoadTimeoutMs); Clock::now() < deadline; usleep(500)) {
      const Status status = stub_->status(*memory_);
      if (status == kLoaded) throw Outcome{"loaded"};
      if (status == kLoadFailed) throw Outcome{"load_failed", stub_->failure(*memory_)};
      if (status == kNoThread) throw Outcome{"no_thread"};
      if (read_proc(live_thread(pid_), "auxv") != auxv_) throw Outcome{"exited"};
    }
    throw Outcome{"load_pending"};
  }

  int pid_;
  StopPolicy stop_policy_{pid_};
  std::string agent_path_, auxv_;
  std::optional<Image> image_;
  std::optional<Memory> memory_;
  std::optional<Stub> stub_;
  Deadline next_refresh_{};
  std::minstd_rand random_;
  Outcome refusal_{"no_safe_point"};
};

}  // namespace
}  // namespace gputap::inject

int main(int count, char** arguments) {
  using namespace gputap::inject;
  if (count != 4) {
    std::fputs("usage: gputap-inject PID AGENT_PATH MILLISECONDS\n", stderr);
    return 2;
  }
  // Nothing short of SIGKILL may stop us while a thread runs the stub. Every wait has a deadline.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  try {
    const int pid = std::atoi(arguments[1]);
    const int folder = open(("/proc/" + std::to_string(pid)).c_str(), O_RDONLY | O_DIRECTORY);
    if (flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) throw Outcome{"busy"};
    Injector(pid, arguments[2]).run(after_ms(std::atoi(arguments[3])));
  } catch (const Outcome& outcome) {
    std::printf("%s\t%s\n", outcome.code, outcome.detail.c_str());
  }
}
