// CUPTI's records of GPU work: which kinds are on, their clock, and their flushing.
#pragma once

#include "cuda/library.h"

namespace gputap::cuda::activity {

bool wants_sync_records();
// `is_late` if CUDA has started already. Returns why it could not, or nothing.
std::string enable(bool is_late);
void disable();
void flush();
// Also hands over work that has not ended, whose times are then never learnt.
void flush_all();
void give_up_clock();
bool has_work_in_flight();
// Whether another tool in the program, such as torch.profiler, has taken the records.
bool is_displaced();

// In activity_records.cpp.
void translate(const CUpti_Activity& record, uint64_t not_before);

}  // namespace gputap::cuda::activity
