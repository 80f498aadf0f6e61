#include "rocm/state.h"

#include <pthread.h>

namespace gputap::rocm {
namespace {

std::mutex tables, sdk;

// Programs fork workers while other threads launch, and a child may mark ranges or use the GPU.
__attribute__((constructor)) void register_fork_handlers() {
  pthread_atfork([] { tables.lock(); }, [] { tables.unlock(); },
                 [] {
                   tables.unlock();
                   new (&sdk) std::mutex;
                 });
}

}  // namespace

Settings settings;

std::mutex& tables_mutex() { return tables; }
std::mutex& sdk_mutex() { return sdk; }

}  // namespace gputap::rocm
