#include "sampler/output.h"

#include <fcntl.h>

#include "sampler/clock.h"

namespace gputap::sampler {
namespace {

constexpr uint64_t kFileBytes = 16 << 20, kFilesPerWindow = 10, kMaxTailBytes = 32 << 10;

}  // namespace

size_t Output::HashNode::operator()(const Node& node) const {
  const auto& [parent, code, place, flags] = node;
  return (uint64_t{parent} << 32 | code << 2 | flags) * 0x9e3779b97f4a7c15 ^ place;
}

template <class Record>
void Output::append(Record record, std::string_view tail) {
  tail = tail.substr(0, kMaxTailBytes);
  record.header.size += tail.size();
  pending_.append(reinterpret_cast<const char*>(&record), sizeof record).append(tail);
  pending_.append(-pending_.size() % wire::kRecordAlignment, 0);
}

uint32_t Output::node(uint32_t parent, uint32_t code, uint64_t place, uint32_t flags) {
  const auto [found, is_new] = nodes_.try_emplace({parent, code, place, flags}, nodes_.size() + 1);
  if (is_new)
    append(wire::CpuNode{wire::make<wire::CpuNode>().header, place, parent, code, flags, 0});
  return found->second;
}

uint32_t Output::number_of(const unwind::CodeFile* file) {
  if (!file) return 0;
  const auto [found, is_new] = code_files_.try_emplace(file, code_files_.size() + 1);
  if (is_new)
    append(wire::CpuFile{wire::make<wire::CpuFile>().header, file->size, file->modified_ns,
                         file->fd, 0},
           file->path);
  return found->second;
}

uint32_t Output::number_of(const pystack::Function* function) {
  const auto [found, is_new] = functions_.try_emplace(function, functions_.size() + 1);
  if (is_new) append(wire::make<wire::CpuFunction>(), function->name + '\0' + function->file);
  return found->second;
}

void Output::add(int own_tid, const Sample& sample) {
  using wire::CpuNode;
  auto record = wire::make<wire::CpuSample>();
  record.header.thread = own_tid;
  record.time = sample.time;
  record.weight_ns = sample.weight_ns;
  record.flags = sample.flags;
  const std::vector<unwind::Frame>& native = sample.native.frames;
  if (!native.empty() && !sample.native.is_whole) record.flags |= Flags::kIsCut;

  std::vector<bool> is_entry(native.size());
  for (auto frame = sample.python.rbegin(); frame != sample.python.rend(); ++frame) {
    record.python = node(record.python, number_of(frame->function), frame->line,
                         CpuNode::kIsPython | (frame->is_entry ? CpuNode::kIsEntry : 0));
    if (frame->is_entry && sample.flags & Flags::kCallersAgree)
      if (const auto index = frame_holding(sample.native, frame->stack_address))
        is_entry[*index] = true;
  }
  for (size_t i = native.size(); i--;)
    record.native = node(record.native, number_of(native[i].file), native[i].address,
                         is_entry[i] ? CpuNode::kIsEntry : 0);
  append(record);
  has_running_samples_ |= sample.flags & Flags::kIsRunning;
}

void Output::add_thread(int own_tid, uint64_t start, uint64_t end, const std::string& name) {
  auto record = wire::make<wire::CpuThread>();
  record.header.thread = own_tid;
  record.start = start;
  record.end = end;
  name.copy(record.name, sizeof record.name);
  append(record);
}

void Output::lose(const std::string& name, const std::string& detail, uint64_t count) {
  losses_[name + '\0' + detail] += count;
}

void Output::note(const std::string& text) {
  if (notes_.insert(text).second) append(wire::make<wire::CpuNote>(), text);
}

void Output::flush() {
  for (const auto& [text, count] : std::exchange(losses_, {}))
    append(wire::CpuLoss{wire::make<wire::CpuLoss>().header, count}, text);
  write_pending();
  pending_.clear();
  if (!current_) return;
  const uint64_t time = now();
  if (files_.back().size >= kFileBytes ||
      (window_ns_ && time - files_.back().start > window_ns_ / kFilesPerWindow))
    end_file();
  // A file ends when the next begins.
  while (window_ns_ && files_.size() > 1 && files_[1].start + window_ns_ < time) {
    unlink(files_.front().path.c_str());
    size_ -= files_.front().size;
    files_.pop_front();
  }
}

void Output::write_pending() {
  if (error_ || pending_.empty()) return;
  if (!current_) {
    const std::string path =
        folder_ + "/samples-cpu-" + std::to_string(1'000'000'000 + file_count_++);
    current_ = Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!current_) {
      error_ = errno;
      return;
    }
    files_.push_back({path, now(), 0});
  }
  for (std::string_view rest = pending_; !rest.empty();) {
    const ssize_t written = write(current_.get(), rest.data(), rest.size());
    if (written < 0) {
      error_ = errno;
      return;
    }
    rest.remove_prefix(written);
    files_.back().size += written;
    size_ += written;
  }
}

void Output::end_file() {
  current_ = Descriptor();
  code_files_.clear();
  functions_.clear();
  nodes_.clear();
  for (const std::string& text : notes_) append(wire::make<wire::CpuNote>(), text);
}

}  // namespace gputap::sampler
