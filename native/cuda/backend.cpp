// How the agent and the CUDA driver reach this back end.
#include "cuda/controller.h"
#include "export.h"

namespace gputap::cuda {
namespace {

template <auto function>
auto guarded() noexcept -> decltype(function()) try {
  return function();
} catch (const std::exception& error) {
  host->refuse("cuda", error.what());
  return decltype(function())();
}

constexpr Backend kBackend = {"cuda",
                              guarded<controller::start>,
                              guarded<controller::flush>,
                              guarded<controller::pause>,
                              guarded<controller::finish>,
                              guarded<controller::exit>,
                              guarded<controller::probe>,
                              guarded<controller::prepare>};

}  // namespace
}  // namespace gputap::cuda

using namespace gputap;

GPUTAP_EXPORT const Backend* gputap_backend_v1(const Host* host) {
  // Only once: a later attach calls this again, while other threads read it.
  [[maybe_unused]] static const Host* const first = cuda::host = host;
  return &cuda::kBackend;
}

// The driver calls this as it starts, if CUDA_INJECTION64_PATH names this library.
GPUTAP_EXPORT int InitializeInjection() {
  const Host* host = find_host();
  if (!host) return 1;
  cuda::controller::set_inside_cuda_start(true);
  host->add_backend(gputap_backend_v1(host));
  cuda::controller::set_inside_cuda_start(false);
  return 1;
}
