#include "framework/operators/names.h"

#include <algorithm>

#include "framework/hook.h"

namespace gputap::framework::operators {
namespace {

constexpr std::string_view kViews[] = {
    "aten::as_strided", "aten::chunk",   "aten::detach", "aten::expand",          "aten::narrow",
    "aten::permute",    "aten::select",  "aten::slice",  "aten::split",           "aten::squeeze",
    "aten::t",          "aten::unbind",  "aten::view",   "aten::transpose",       "aten::unflatten",
    "aten::unsqueeze",  "aten::view_as", "aten::alias",  "aten::split_with_sizes"};

Name describe(std::string_view name) {
  using backends::starts;
  return {host->intern(name.data(), name.size()),
          starts(name, "aten::") || starts(name, "cublas") || starts(name, "hipblas"),
          std::find(std::begin(kViews), std::end(kViews), name) != std::end(kViews)};
}

}  // namespace

Name NameCache::look_up(const char* name) {
  const std::string_view text = name;
  if (text.size() >= sizeof Entry::text) return describe(text);
  // Most names begin alike, so their ends tell them apart.
  uint64_t end = 0;
  if (text.size() >= sizeof end) std::memcpy(&end, name + text.size() - sizeof end, sizeof end);
  Entry& entry = entries_[((end + text.size()) * 0x9e3779b97f4a7c15 >> 32) % std::size(entries_)];
  if (!entry.id || std::memcmp(entry.text, name, text.size() + 1) != 0) {
    const Name found = describe(text);
    entry = {{}, found.is_native, found.is_view, found.id};
    std::memcpy(entry.text, name, text.size());
  }
  return {entry.id, entry.is_native, entry.is_view};
}

void NameCache::clear() { std::fill(std::begin(entries_), std::end(entries_), Entry{}); }

}  // namespace gputap::framework::operators
