// How long the CUDA back end waits for what, in nanoseconds.
#pragma once

#include <unistd.h>

#include <cstdint>

namespace gputap::cuda::timing {

constexpr uint64_t kUs = 1000, kMs = 1000 * kUs;

constexpr uint64_t kPoll = 50 * kUs;
// A hold that is shorter is not recorded.
constexpr uint64_t kNoticeableHold = 2 * kMs;
// A held thread goes on by itself after this, whatever has happened to the one that holds it.
constexpr uint64_t kLongestHold = 10'000 * kMs;

// For launches under way to end, while new calls are held; and the pause after they did not.
constexpr uint64_t kCallsEnd = 5 * kMs, kCallsEndRetry = 100 * kMs;
// The same as activity is enabled for PC sampling, and for launches that began unreported.
constexpr uint64_t kCallsEndAtStart = 100 * kMs, kUnreportedCallsEnd = 20 * kMs;

// For busy threads to reach their next driver call.
constexpr uint64_t kThreadsGather = 2 * kMs;
// From CUPTI's count of a call to our callback, with a wide margin.
constexpr uint64_t kCountToCallback = 50 * kUs;
// For a thread to leave CUPTI's code after a callback.
constexpr uint64_t kCallbackReturn = 1 * kMs, kCallbackReturnAfterMute = 5 * kMs;

// One attempt at a teardown waits for the GPU, and then for the other threads.
constexpr uint64_t kGpuDrain = 1000 * kMs, kThreadsPark = 100 * kMs;
// A thread that makes no call for this long, while the others are parked, counts as idle.
constexpr uint64_t kThreadIdle = 10 * kMs;
// See launching_threads.h. Ignoring so quiet a thread is a risk of about 50 us divided by this.
constexpr uint64_t kLauncherQuiet = 10'000 * kMs, kLauncherQuietForRestart = 600'000 * kMs;
constexpr uint64_t kTeardownRetry = 100 * kMs;
constexpr int kTeardownAttempts = 3;

// How long the worker waits for a safe point, and for the last records.
constexpr uint64_t kSafePoint = 500 * kMs, kFirstSafePoint = 250 * kMs;
constexpr uint64_t kRestartSafePoint = 100 * kMs;
constexpr uint64_t kLastRecordsAtDetach = 2000 * kMs, kLastRecordsAtExit = 500 * kMs;
constexpr uint64_t kLastRecordsAtYield = 250 * kMs;

// How long one of the program's threads waits for the controller's lock.
constexpr uint64_t kLockForContextEnd = 1000 * kMs, kLockForOtherSubscriber = 10'000 * kMs;
constexpr uint64_t kLockForSampling = 1000 * kMs;

// The collector's check of the counters takes about 120 ms, and the first about 1 s.
constexpr uint64_t kCounterCheck = 5000 * kMs, kCounterCheckValid = 50 * kMs;
// How long an attach puts off its clock for that check.
constexpr uint64_t kFirstCounterCheck = 2000 * kMs;

// After a graph was traced, a pause costs as much as tracing, until CUPTI is finalized.
constexpr uint64_t kLongPause = 2000 * kMs;
// CUPTI grows by 0.5 kB a graph launch until it is finalized, and each restart leaves 0.1 MB.
constexpr uint64_t kGraphLaunchesPerRestart = 8192, kShortestRestartPeriod = 15'000 * kMs;
constexpr uint64_t kLongestRestartPeriod = 600'000 * kMs;

inline void sleep(uint64_t nanoseconds) { usleep(nanoseconds / kUs); }

}  // namespace gputap::cuda::timing
