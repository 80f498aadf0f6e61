// Asks the program's HSA runtime about GPUs and memory. Unlike HIP's calls, these leave no state.
#pragma once

#include <cstdint>
#include <optional>

namespace gputap::rocm::hsa {

// Needs the loader.
void bind_loaded();

// The driver's id of the GPU that HSA knows by this node number, or zero.
uint32_t driver_id_of_node(uint32_t node);

constexpr uint32_t kHostNode = ~0U;
// The node of the GPU that holds this memory, or kHostNode.
std::optional<uint32_t> node_of_memory(uint64_t address);

}  // namespace gputap::rocm::hsa
