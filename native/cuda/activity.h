// CUPTI's activity records: which kinds are enabled, their clock, and their flushing.
#pragma once

#include "cuda/collector.h"
#include "cuda/library.h"

namespace gputap::cuda::activity {

// Its `stop` leaves the kinds of GPU work enabled: the life cycle says when they may go.
extern const Collector kCollector;

bool wants_sync_records();
void disable(bool has_traced_graph);
// Flushes, and says whether all traced work has ended and been delivered.
bool is_drained();
// Delivers work that has not ended too, whose times are then never known.
void flush_forced();
void give_up_clock();
// Whether another tool in the program, such as torch.profiler, has taken the records.
bool is_displaced();

// Any thread may call it, as it makes or launches a graph.
void see_graph();

// In activity_records.cpp.
struct Filter {
  uint64_t not_before;
  bool wants_kernels, wants_copies, trusts_graph_times;
  bool is_forced;
};
void translate(const CUpti_Activity& record, const Filter& filter);

}  // namespace gputap::cuda::activity
