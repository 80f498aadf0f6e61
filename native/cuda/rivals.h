// Hears when the program's own profiler asks for CUPTI, so that we can step aside first.
//
// CUPTI has one subscriber and tells it nothing of a second. torch.profiler asks only once: refused
// then, it sees no GPU work for the rest of the program's life.
#pragma once

namespace gputap::cuda::rivals {

// Leads the loaded libraries' calls of cuptiSubscribe through `on_arrival`, for good.
void watch();

// The back end defines this. It runs on the thread that asks.
void on_arrival();

}  // namespace gputap::cuda::rivals
