#include "sampler/tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cinttypes>
#include <cstdio>

namespace gputap::sampler {

Tasks::Tasks(int pid)
    : folder_(open(("/proc/" + std::to_string(pid) + "/task").c_str(), O_RDONLY | O_CLOEXEC)),
      is_nested_(read_own_id(pid) > 0 && read_own_id(pid) != pid) {}

std::string Tasks::read(int tid, const char* name) const {
  char bytes[4096];
  const std::string path = std::to_string(tid) + "/" + name;
  const Descriptor file(openat(folder_.get(), path.c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = file ? ::read(file.get(), bytes, sizeof bytes) : 0;
  return std::string(bytes, std::max<ssize_t>(size, 0));
}

std::vector<int> Tasks::list() const {
  std::vector<int> found;
  DIR* folder = fdopendir(openat(folder_.get(), ".", O_RDONLY | O_CLOEXEC));
  if (!folder) return found;
  while (const dirent* entry = readdir(folder))
    if (const int tid = std::atoi(entry->d_name)) found.push_back(tid);
  closedir(folder);
  return found;
}

uint64_t Tasks::count_hint() const {
  struct stat status;
  return fstat(folder_.get(), &status) == 0 ? status.st_nlink : 0;
}

std::string Tasks::image(int tid) const { return read(tid, "auxv"); }

int Tasks::read_own_id(int tid) const {
  const std::string text = read(tid, "status");
  const size_t line = text.find("\nNSpid:");
  if (line == text.npos) return 0;
  return std::atoi(text.c_str() + text.rfind('\t', text.find('\n', line + 1)));
}

int Tasks::own_id(int tid) const { return is_nested_ ? read_own_id(tid) : tid; }

std::optional<Status> Tasks::status(int tid) const {
  const std::string text = read(tid, "stat");
  const size_t open = text.find('('), close = text.rfind(')');
  char state;
  uint64_t user, system;
  if (close == text.npos ||
      std::sscanf(text.c_str() + close,
                  ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64, &state,
                  &user, &system) != 3 ||
      state == 'Z' || state == 'X')
    return std::nullopt;
  return Status{text.substr(open + 1, close - open - 1), state == 'R', user + system};
}

SchedStat Tasks::schedstat(int tid) const {
  SchedStat found;
  std::sscanf(read(tid, "schedstat").c_str(), "%" SCNu64 " %" SCNu64 " %" SCNu64, &found.running_ns,
              &found.queued_ns, &found.timeslices);
  return found;
}

// The file has a call's number and arguments, or -1; and then the two registers.
std::optional<Blocked> Tasks::blocked(int tid) const {
  const std::string text = read(tid, "syscall");
  std::vector<uint64_t> words;
  char* end;
  for (const char* next = text.c_str();; next = end) {
    const uint64_t word = std::strtoull(next, &end, 0);
    if (end == next) break;
    words.push_back(word);
  }
  if (words.size() < 3) return std::nullopt;
  return Blocked{words[0] == SYS_futex ? words[1] : 0, words.end()[-2], words.back()};
}

}  // namespace gputap::sampler
