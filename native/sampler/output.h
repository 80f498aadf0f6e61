// Writes one process's samples into its spool, as the files `samples-cpu-N`.
#pragma once

#include <deque>
#include <set>

#include "sampler/descriptor.h"
#include "sampler/sample.h"

namespace gputap::sampler {

class Output {
 public:
  // With a window, older files are deleted.
  Output(std::string folder, uint64_t window_ns)
      : folder_(std::move(folder)), window_ns_(window_ns) {}

  void add(int own_tid, const Sample& sample);
  void add_thread(int own_tid, uint64_t start, uint64_t end, const std::string& name);
  void lose(const std::string& name, const std::string& detail, uint64_t count = 1);
  void note(const std::string& text);
  void flush();

  uint64_t size() const { return size_; }
  // Why nothing more can be written, or zero.
  int error() const { return error_; }
  bool has_running_samples() const { return has_running_samples_; }

 private:
  using Node = std::tuple<uint32_t, uint32_t, uint64_t, uint32_t>;
  struct HashNode {
    size_t operator()(const Node& node) const;
  };
  struct File {
    std::string path;
    uint64_t start, size;
  };

  template <class Record>
  void append(Record record, std::string_view tail = {});
  uint32_t node(uint32_t parent, uint32_t code, uint64_t place, uint32_t flags);
  uint32_t number_of(const unwind::CodeFile* file);
  uint32_t number_of(const pystack::Function* function);
  void write_pending();
  void end_file();

  std::string folder_;
  uint64_t window_ns_;
  std::string pending_;
  Descriptor current_;
  std::deque<File> files_;
  uint64_t file_count_ = 0, size_ = 0;
  int error_ = 0;
  bool has_running_samples_ = false;
  std::map<std::string, uint64_t> losses_;
  std::set<std::string> notes_;
  // What the current file has defined.
  std::unordered_map<const void*, uint32_t> code_files_, functions_;
  std::unordered_map<Node, uint32_t, HashNode> nodes_;
};

}  // namespace gputap::sampler
