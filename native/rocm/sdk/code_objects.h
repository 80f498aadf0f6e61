// Keeps the loaded code objects and their kernels, also between recordings.
#pragma once

#include <string>

#include "rocm/abi/sdk.h"
#include "rocm/state.h"

namespace gputap::rocm::sdk::code_objects {

void on_callback(abi::Callback callback, uint64_t*, void*);

// The entry point for objects loaded before a recording and during it.
void add(const abi::CodeObject& object, uint32_t device);
// Sends the loaded objects to a new recording. Later ones are sent as they are loaded.
void send_all();

// After a late start: asks HSA for the objects that the SDK never saw. It needs the loader.
void find_preloaded();
// The ids that it gives them begin here.
constexpr uint64_t kFirstPreloadedId = uint64_t{1} << 48;
void forget_preloaded();
bool is_known(uint64_t load_base);

struct Symbol {
  wire::TextId name;  // zero if it is not known
  uint64_t code_object;
  uint32_t registers;
};
Symbol symbol(uint64_t id);

}  // namespace gputap::rocm::sdk::code_objects
