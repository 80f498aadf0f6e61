#pragma once

namespace gputap::agent {

// Tells the ROCm back end of the libraries that were loaded before the agent started.
void report_loaded_libraries();

}  // namespace gputap::agent
