#include "cuda/code_objects.h"

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "cuda/hold.h"
#include "wire/records/code.h"

namespace gputap::cuda::code_objects {
namespace {

struct State {
  std::mutex mutex;
  uint32_t recording = 0;
  std::unordered_map<uint32_t, uint64_t> checksums;  // by module id
  std::unordered_set<uint64_t> sent;
};

// CUPTI is never called under this lock: it calls back while it holds its own.
template <class Action>
auto with_state(Action action) {
  State& state = forever<State>();
  std::lock_guard lock(state.mutex);
  if (const uint32_t recording = host->recording_id(); recording != state.recording) {
    state.recording = recording;
    state.checksums.clear();
    state.sent.clear();
  }
  return action(state);
}

}  // namespace

void add(CUcontext context, const CUpti_ModuleResourceData& module, bool is_new) {
  if (!host->recording_id() || !module.pCubin || !cupti.GetCubinCrc) return;
  if (!with_state([&](State& state) { return state.checksums.emplace(module.moduleId, 0).second; }))
    return;
  const Hold hold;
  CUpti_GetCubinCrcParams crc{CUpti_GetCubinCrcParamsSize, module.cubinSize, module.pCubin, 0};
  if (cupti.GetCubinCrc(&crc) != CUPTI_SUCCESS) return;
  const bool is_unsent = with_state([&](State& state) {
    state.checksums[module.moduleId] = crc.cubinCrc;
    return state.sent.insert(crc.cubinCrc).second;
  });
  auto load = wire::make<wire::CodeObjectLoad>();
  load.code_object = crc.cubinCrc;
  load.time = is_new ? host->now() : 0;
  cupti.GetDeviceId(context, &load.device);
  if (is_unsent) load.bytes = host->define(module.pCubin, module.cubinSize);
  host->emit(&load.header);
}

void remove(const CUpti_ModuleResourceData& module) {
  auto unload = wire::make<wire::CodeObjectUnload>();
  unload.code_object = with_state([&](State& state) {
    const auto entry = state.checksums.extract(module.moduleId);
    return entry ? entry.mapped() : 0;
  });
  unload.time = host->now();
  if (unload.code_object) host->emit(&unload.header);
}

}  // namespace gputap::cuda::code_objects
