// Passes a back end's question about a GPU's performance counters to the collector.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gputap::agent {

void request_counter_check(const char* gpu);
uint64_t counter_check_result(char* refusal, size_t size);

}  // namespace gputap::agent
