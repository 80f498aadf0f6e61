#include "rocm/devices.h"

#include <algorithm>
#include <cstdio>

#include "wire/records/gpu.h"

namespace gputap::rocm::devices {
namespace {

// Under the tables' lock. The option is "node:architecture " for each GPU.
std::vector<Gpu>& gpus() {
  auto& known = forever<std::vector<Gpu>>();
  const char* rest = known.empty() ? host->option("amd_gpus") : nullptr;
  char architecture[32];
  unsigned node;
  for (int used; rest && std::sscanf(rest, "%u:%31s%n", &node, architecture, &used) == 2;
       rest += used)
    known.push_back({node, 0, architecture, "", ""});
  return known;
}

}  // namespace

void describe(std::vector<Gpu> described) {
  std::lock_guard lock(tables_mutex());
  gpus() = std::move(described);
}

std::vector<Gpu> all() {
  std::lock_guard lock(tables_mutex());
  return gpus();
}

bool any() {
  std::lock_guard lock(tables_mutex());
  return !gpus().empty();
}

void send() {
  const auto text = [](const std::string& value) {
    return value.empty() ? 0 : intern(value.c_str());
  };
  auto device = wire::make<wire::Device>();
  for (const Gpu& gpu : all()) {
    device.product = text(gpu.product);
    device.architecture = text(gpu.architecture);
    device.vendor = intern("AMD");
    device.details = text(gpu.details);
    host->emit(&device.header);
    ++device.device;
  }
}

uint32_t of_node(uint32_t node) {
  std::lock_guard lock(tables_mutex());
  std::vector<Gpu>& known = gpus();
  const auto found =
      std::find_if(known.begin(), known.end(), [&](const Gpu& gpu) { return gpu.node == node; });
  if (found != known.end()) return found - known.begin();
  known.push_back({node, 0, "", "", ""});
  return known.size() - 1;
}

uint32_t of_agent(uint64_t agent) {
  std::lock_guard lock(tables_mutex());
  const std::vector<Gpu>& known = gpus();
  for (uint32_t device = 0; device < known.size(); ++device)
    if (known[device].agent == agent) return device;
  return wire::kNoDevice;
}

}  // namespace gputap::rocm::devices
