// The thread `gputap-worker`. It is the one that calls back ends, which may block indefinitely.
#pragma once

#include "agent/state.h"

namespace gputap::agent {

// Starts the worker and the control thread, unless they run. Returns an errno.
int start_threads();
void add_backend(const Backend* backend);
void refuse(const char* backend, const char* reason);
// Waits until the worker has acted on all that changed before this call.
void await_worker(wire::Region& region, int milliseconds);

}  // namespace gputap::agent
