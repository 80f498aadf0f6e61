// Records PyTorch's operators and `record_function` ranges, with global RecordFunction callbacks.
//
// An operator under way keeps its callbacks, so an `end` can come after they were removed.
#include <atomic>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <utility>

#include "framework/hook.h"
#include "framework/operators/inputs.h"
#include "loader/fork_guard.h"

namespace gputap::framework::operators {
namespace {

const PyTorch* pytorch;
std::atomic<uint64_t> operator_callback, range_callback;
std::atomic<bool> reads_layout, is_exiting;
// Whatever changes PyTorch's list of callbacks holds this, so that an exit can wait for it.
std::atomic<int> changes_under_way;

template <class Change>
void change_callbacks(Change change) {
  // PyTorch takes a lock for it, which a forked child needs for its first operator.
  const loader::ForkGuard guard;
  ++changes_under_way;
  if (!is_exiting) change();
  --changes_under_way;
}

void on_exit() {
  is_exiting = true;
  backends::wait_until([] { return changes_under_way == 0; }, backends::kSecond);
}

void remove() {
  change_callbacks([] {
    for (auto* callback : {&operator_callback, &range_callback})
      if (const uint64_t handle = callback->exchange(0)) pytorch->remove_callback(handle);
  });
}

// A process with no worker, such as a forked child, has nobody else to remove the callbacks.
bool should_record() {
  if (is_recording()) return true;
  if (!host->join_recording() && operator_callback.load(std::memory_order_relaxed)) remove();
  return false;
}

ObserverContext** on_operator_start(ObserverContext** context, const void* record) {
  *context = nullptr;
  if (!should_record()) return context;
  OperatorRecord out;
  if (reads_layout.load(std::memory_order_relaxed) && !read_record(*pytorch, record, out) &&
      reads_layout.exchange(false))
    host->note("operators", "operators have no shapes: this build of PyTorch has another layout");
  begin_operator(record, pytorch->name(record), out);
  return context;
}

void on_operator_end(const void* record, ObserverContext*) { end_operator(record); }

// A range may end on another thread, or never. PyTorch keeps this for it, and deletes it.
struct OpenRange : ObserverContext {
  Token token = 0;
};

ObserverContext** on_range_start(ObserverContext** context, const void* record) {
  OpenRange* range = should_record() ? new (std::nothrow) OpenRange : nullptr;
  if (range) range->token = host->start_range(pytorch->name(record), nullptr, 0);
  *context = range;
  return context;
}

void on_range_end(const void*, ObserverContext* context) {
  if (context) host->leave(static_cast<OpenRange*>(context)->token);
}

// The handle is kept. Opening it also waits until another thread has finished loading it.
void look_for_pytorch() {
  const std::vector<std::string> paths = backends::loaded("libtorch_cpu.so");
  void* library = paths.empty() ? nullptr : dlopen(paths[0].c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return;
  pytorch = new PyTorch(find_pytorch(library));
  reads_layout = pytorch->layout.has_value();
}

void add_callbacks() {
  Callback operators{on_operator_start, on_operator_end}, ranges{on_range_start, on_range_end};
  for (const auto scope : {Callback::kFunction, Callback::kBackward, Callback::kTorchScript})
    operators.scopes[scope] = true;
  operators.needs_inputs = reads_layout;
  ranges.scopes[Callback::kUser] = true;
  range_callback = pytorch->add_callback(ranges);
  operator_callback = pytorch->add_callback(operators);
  // After PyTorch has made its list, so that this runs before that is destroyed.
  [[maybe_unused]] static const int registered = std::atexit(on_exit);
}

void install() {
  static uint32_t noted_in, refused_in;
  const uint32_t recording = host->recording_id();
  if (!pytorch && can_open_libraries() && refused_in != recording) {
    refused_in = recording;  // It stays so if this throws.
    look_for_pytorch();
    refused_in = 0;
  }
  if (!pytorch) return;
  if (!operator_callback) change_callbacks(add_callbacks);
  if (!reads_layout && std::exchange(noted_in, recording) != recording)
    host->note("operators", ("operators have only their names: gputap reads shapes from release"
                             " builds of PyTorch 2.6 to 2.14, and this is " +
                             pytorch->version)
                                .c_str());
}

const Hook kHook("operators", install, remove);

}  // namespace
}  // namespace gputap::framework::operators
