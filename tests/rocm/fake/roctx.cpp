// Both ROCTx libraries: with FAKE_OLDER, the one with a tracer hook, and else the SDK's.
#include <atomic>

#include "fake.h"

using namespace fake;

namespace {

std::atomic<uint64_t> last_range;

#ifdef FAKE_OLDER
std::atomic<abi::Tracer> tracer;

uint64_t report(const char*, abi::MarkerOperation operation, const char* message, uint64_t range) {
  abi::HookedMarker marker{message, range};
  if (const abi::Tracer hook = tracer) hook(abi::kMarkerDomain, operation, &marker);
  return range;
}
#else
Table& table() {
  static Table& made = registered("roctx");
  return made;
}

uint64_t report(const char* name, abi::MarkerOperation operation, const char* message,
                uint64_t range) {
  return offer(
      table(), abi::kMarkers, name, [&] { return range; },
      operation == abi::kStop ? range : uintptr_t(message));
}

uint64_t nothing() { return 0; }
#endif

}  // namespace

extern "C" {
void roctxMarkA(const char* message) { report(__func__, abi::kMark, message, 0); }
int roctxRangePushA(const char* message) { return report(__func__, abi::kPush, message, 0); }
int roctxRangePop() { return report(__func__, abi::kPop, nullptr, 0); }
void roctxRangeStop(uint64_t range) { report(__func__, abi::kStop, nullptr, range); }

uint64_t roctxRangeStartA(const char* message) {
  return report(__func__, abi::kStart, message, ++last_range);
}

#ifdef FAKE_OLDER
void roctxRegisterTracerCallback(abi::Tracer hook) { tracer = hook; }
#else
int roctxNameOsThread(const char* name) {
  return offer(table(), abi::kMarkerNames, __func__, nothing, name);
}

int roctxProfilerPause(uint64_t thread) {
  return offer(table(), abi::kMarkerControl, __func__, nothing, thread);
}

int roctxProfilerResume(uint64_t thread) {
  return offer(table(), abi::kMarkerControl, __func__, nothing, thread);
}
#endif
}
