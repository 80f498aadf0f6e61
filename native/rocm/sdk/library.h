// The copy of rocprofiler-sdk that this back end talks to.
#pragma once

#include <string>

#include "rocm/abi/sdk.h"
#include "rocm/state.h"

namespace gputap::rocm::sdk {

extern abi::Sdk api;
// Major times 10,000 plus minor times 100 plus patch. Zero until it is bound.
extern std::atomic<uint32_t> version;

// The program's own copy, or else the one that belongs to its ROCm. Empty if there is none.
std::string find_library();
// The version in the name of the file that `path` leads to, or zero if that does not say.
uint32_t version_by_name(const std::string& path);
// Loads and binds it. Returns why it could not, or nothing.
std::string open_library(const std::string& path);

std::string version_text(uint32_t number);
std::string explain(abi::Status status);

// Null, with a loss counted, if the SDK's record is shorter than ours.
template <class Record>
const Record* checked_record(const void* payload) {
  const auto* record = static_cast<const Record*>(payload);
  if (record && record->size >= sizeof(Record)) return record;
  host->lose("rocm_records_unreadable", 1, "they are shorter than those of rocprofiler-sdk 1.0");
  return nullptr;
}

}  // namespace gputap::rocm::sdk
