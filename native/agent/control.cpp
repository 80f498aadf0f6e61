#include "agent/control.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>

#include "agent/recording.h"
#include "agent/threads.h"
#include "agent/transport.h"

namespace gputap::agent {
namespace {

using wire::Control;
constexpr int kTickMs = 250;
// In ticks rather than time, so that a job that was suspended as a whole keeps its lease.
constexpr int kAttachLeaseTicks = 20;
constexpr int kLaunchLeaseTicks = 240;
constexpr int kTakeOverMs = 4000;

// The program then never sees our descriptors, nor can it close them.
void leave_descriptor_table() {
  constexpr long kCloseRange = 436, kUnshare = 2;
  if (syscall(kCloseRange, 0, ~0U, kUnshare) == 0 || unshare(CLONE_FILES) != 0) return;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  for (rlim_t fd = 0; fd < std::min<rlim_t>(limit.rlim_max, 1 << 20); ++fd) close(fd);
}

Control* open_control() {
  const int fd = make_sealed_memory("gputap-control", sizeof(Control));
  void* memory = mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, sizeof(Control), MADV_DONTFORK);
  auto* control = static_cast<Control*>(memory);
  std::strcpy(control->version, GPUTAP_VERSION);
  return control;
}

// Whether `main` has called pthread_exit, and only our two threads are left beside its zombie.
bool program_has_ended() {
  char text[512];
  const int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
  const ssize_t size = read(fd, text, sizeof text - 1);
  close(fd);
  if (size <= 0) return false;
  text[size] = '\0';
  const char* field = std::strrchr(text, ')');
  if (!field || field[1] != ' ' || field[2] != 'Z') return false;
  constexpr int kFieldsBeforeThreads = 18;
  for (int i = 0; field && i < kFieldsBeforeThreads; ++i) field = std::strchr(field + 1, ' ');
  return field && std::atoi(field) <= 3;
}

void abandon(wire::Region& region) {
  if (!region.words[wire::kFinishAsked])
    lose("recording_stopped_early", 1, "the collector stopped responding");
  region.words[wire::kPaused] = 1;
  region.words[wire::kFinishAsked] = 1;
  cut_off_recording();
  wire::ring(region.words[wire::kDoorbell]);
}

class Server {
 public:
  void answer(Control& control) {
    const uint32_t asked = control.asked;
    if (asked == control.answered) return;
    control.answer = start(control);
    control.region_fd = region_fd_;
    control.answered = asked;
    wire::wake(control.answered);
  }

  void tick() {
    wire::Region* region = process->region;
    if (!region) {
      close_region();
      return;
    }
    const uint32_t heartbeat = region->words[wire::kHeartbeat];
    silent_ticks_ = heartbeat == heartbeat_ ? silent_ticks_ + 1 : 0;
    heartbeat_ = heartbeat;
    if (silent_ticks_ == (process->is_launched ? kLaunchLeaseTicks : kAttachLeaseTicks))
      abandon(*region);
  }

 private:
  Control::Answer start(Control& control) {
    if (wire::Region* earlier = process->region) {
      if (process->is_launched && !earlier->words[wire::kFinishAsked]) return Control::kUnderRun;
      // The new collector holds the lock, so the collector of this recording is dead.
      abandon(*earlier);
      for (int waited = 0; process->region && waited < kTakeOverMs; waited += 5)
        wire::wait(control.asked, control.asked, 5);
      if (process->region) return Control::kWorkerIsStuck;
    }
    close_region();
    wire::Region* region;
    if ((region_fd_ = prepare_recording(control.options, &region)) < 0) return Control::kNoMemory;
    silent_ticks_ = 0;
    begin_recording(region, false);
    Writer();
    return Control::kStarted;
  }

  void close_region() {
    if (region_fd_ >= 0) close(region_fd_);
    region_fd_ = -1;
  }

  int region_fd_ = -1;
  int silent_ticks_ = 0;
  uint32_t heartbeat_ = 0;
};

}  // namespace

void* run_control_thread(void*) {
  leave_descriptor_table();
  static Control unreachable;
  Control* control = open_control();
  if (!control) control = &unreachable;
  // Collectors look for this name, so it comes last.
  become_tool_thread("gputap-agent");
  if (process->recording) Writer();
  for (Server server; !program_has_ended(); server.tick()) {
    wire::wait(control->asked, control->answered, kTickMs);
    server.answer(*control);
  }
  process->threads_must_end = 1;
  wire::ring(process->worker_bell);
  if (wire::Region* region = process->region) wire::ring(region->words[wire::kDoorbell]);
  return nullptr;
}

}  // namespace gputap::agent
