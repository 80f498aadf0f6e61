// HIP, with its tracer hook, and one call of RCCL.
#include <elf.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <iterator>
#include <regex>

#include "batches.h"
#include "fake.h"

using namespace fake;

struct Stream {};
struct Event {};
struct Graph {};

namespace {

constexpr int kOutOfMemory = 2, kInvalidHandle = 400, kNotReady = 600, kRelaxed = 2, kLegacy = 1;
constexpr uint64_t kLargeCopy = 1 << 20;
const char* const kCalls[] = {
#include "calls.inc"
};

std::atomic<abi::Tracer> tracer;
thread_local uint64_t correlation;
std::atomic<uintptr_t> last_handle{0x5000};
std::atomic<Stream*> captured;
thread_local int capture_mode;
Batches& batches = *new Batches;
std::vector<Work> graph;

__attribute__((constructor)) void offer_kernels() { registered("hip_compiler"); }

template <class Value>
void pack_with_room(std::string& bytes, Value value) {
  pack(bytes, value);
  using Target = std::remove_cv_t<std::remove_pointer_t<Value>>;
  if constexpr (std::is_pointer_v<Value> && std::is_scalar_v<Target>) pack(bytes, Target{});
}

template <class... Arguments>
int traced(const char* name, const std::function<int()>& body, Arguments... arguments) {
  static Table& table = registered("hip");
  const auto hooked = [&]() -> uint64_t {
    hsa_table();
    const uint32_t operation = std::find(kCalls, std::end(kCalls), std::string(name)) - kCalls;
    abi::HookedCall call;
    std::memset(&call, 0xa5, sizeof call);
    const abi::Tracer hook = tracer;
    if (!hook || hook(abi::kCallDomain, operation, &call)) return body();
    correlation = call.correlation;
    std::string bytes;
    (pack_with_room(bytes, arguments), ...);
    if (call.on_enter) bytes.copy(call.arguments, bytes.size()), call.on_enter(operation, &call);
    const int result = body();
    if (call.on_exit) call.on_exit(operation, &call);
    correlation = 0;
    return result;
  };
  return offer(table, abi::kHipCalls, name, hooked, arguments...);
}

// As with pinned memory, every copy is said to be between buffers, and a large one to be empty.
int enqueue(const Work& work, Stream* stream, uint32_t command = 0x11f5) {
  if (captured && stream == captured) return graph.push_back(work), 0;
  const bool is_kernel = work.object || command == abi::kWriteValue;
  const uint32_t operation = is_kernel ? abi::kKernelWork : abi::kCopyWork;
  const abi::Tracer hook = tracer;
  const bool is_timed = hook && !hook(abi::kWorkDomain, operation, nullptr);
  if (is_timed) hook(abi::kWorkDomain, operation, reinterpret_cast<void*>(1));
  const size_t number = batches.add(stream, is_kernel);
  submit(work, [=, id = correlation](const Work& done) {
    abi::HookedWork record{abi::kWorkDomain,
                           command,
                           operation,
                           id,
                           done.start,
                           done.end,
                           int32_t(hsa_node_of(kNode)),
                           3,
                           {}};
    record.bytes = done.bytes < kLargeCopy ? done.bytes : 0;
    batches.end(stream, number, [=]() mutable {
      if (done.object) record.kernel = done.object->kernel.c_str();
      // From 6.2 on, HIP asks again as work ends, and about kernels whatever the work is.
      const abi::Tracer now = tracer;
      if (is_timed && now && !now(abi::kWorkDomain, abi::kKernelWork, nullptr))
        now(abi::kWorkDomain, operation, &record);
    });
  });
  return 0;
}

// The tests' own programs never change the mode, so a thread in the relaxed one is a tool's.
Stream* checked_for_tool(Stream* stream) {
  if (capture_mode != kRelaxed) return stream;
  require(stream, "a query of the null stream makes it wait for all others");
  require(stream != captured, "a query invalidates a capture of its stream");
  if (uintptr_t(stream) != kLegacy) return stream;
  require(setting("FAKE_HIP_6").empty(), "HIP 6 dereferences hipStreamLegacy");
  return nullptr;
}

template <class Handle>
int make(Handle** handle) {
  return *handle = reinterpret_cast<Handle*>(last_handle += 16), 0;
}

// At the lowest free address, so that a reload reuses one.
int load(Object** module, std::string uri, std::string bytes) {
  const size_t end = bytes.rfind(std::string(".kd\0", 4));
  const size_t start = bytes.find_last_of('\0', end) + 1;
  uint64_t base = 0x7f0000000000;
  while (std::any_of(objects.begin(), objects.end(), [&](Object* o) { return o->base == base; }))
    base += kObjectSize;
  objects.push_back(*module = new Object{uri, bytes, bytes.substr(start, end - start), base});
  if (hsa_table().load) hsa_table().load(**module, true);
  return 0;
}

// What the kernel of `gputap doctor --self-test` computes.
void run_self_test(void** parameters, uint32_t count) {
  uint32_t* out = *static_cast<uint32_t**>(parameters[0]);
  uint32_t factor = 1, sum = 0;
  for (uint32_t round = *static_cast<uint32_t*>(parameters[1]); round--;)
    factor *= 1664525, sum = sum * 1664525 + 1013904223;
  for (uint32_t i = 0; i < count; ++i)
    out[i] = factor * i + sum + !setting("FAKE_MISCOUNT").empty();
}

const auto nothing = [] { return 0; };

}  // namespace

#define TRACED(body, ...) return traced(__func__, body, ##__VA_ARGS__)

extern "C" {

void hipRegisterTracerCallback(abi::Tracer hook) { tracer.store(hook, std::memory_order_relaxed); }
bool fake_is_hooked() { return tracer.load(); }
const char* hipApiName(uint32_t id) { return id < std::size(kCalls) ? kCalls[id] : "unknown"; }
const char* hipKernelNameRef(Object* function) { return function->kernel.c_str(); }
int hipGetDevicePropertiesR0600(char* all) { return std::strcpy(all + 1160, "gfx942:xnack-"), 0; }

int hipInit(unsigned flags) { TRACED(nothing, flags); }
int hipGetLastError() { TRACED(nothing); }
int hipProfilerStart() { TRACED(nothing); }
int hipProfilerStop() { TRACED(nothing); }
int hipDeviceSetLimit(int limit, size_t value) { TRACED(nothing, limit, value); }
int hipSetDevice(int device) { TRACED(nothing, device); }
int hipGetStreamDeviceId(Stream*) { return 0; }

int hipThreadExchangeStreamCaptureMode(int* mode) {
  TRACED([&] { return std::swap(*mode, capture_mode), 0; }, mode);
}

int hipStreamIsCapturing(Stream* stream, int* status) {
  TRACED([&] { return *status = stream && stream == captured, 0; }, stream, status);
}

int hipStreamQuery(Stream* stream) {
  const auto body = [&] {
    require(!captured || capture_mode == kRelaxed,
            "a query invalidates any other thread's capture");
    return batches.query(checked_for_tool(stream)) ? 0 : kNotReady;
  };
  TRACED(body, stream);
}

int hipStreamSynchronize(Stream* stream) {
  const auto body = [&] {
    const bool is_idle = batches.synchronize(checked_for_tool(stream));
    require(is_idle || capture_mode != kRelaxed, "a tool never waits for the program's work");
    return 0;
  };
  TRACED(body, stream);
}

int hipStreamDestroy(Stream* stream) {
  TRACED([&] { return batches.synchronize(stream), 0; }, stream);
}

int hipEventRecord(Event* event, Stream* stream) {
  TRACED([&] { return batches.record_event(stream), 0; }, event, stream);
}

int hipStreamWriteValue32(Stream* stream, void* place, uint32_t value, unsigned flags) {
  TRACED([&] { return enqueue({}, stream, abi::kWriteValue); }, stream, place, value, flags);
}

int hipFree(void* pointer) {
  const auto body = [&] {
    if (hsa_table().allocate) hsa_table().allocate(uintptr_t(pointer), 0);
    return 0;
  };
  TRACED(body, pointer);
}

int hipStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  TRACED(nothing, stream, event, flags);
}

int hipStreamCreateWithFlags(Stream** stream, unsigned flags) {
  TRACED([&] { return make(stream); }, stream, flags);
}

int hipEventCreateWithFlags(Event** event, unsigned flags) {
  TRACED([&] { return make(event); }, event, flags);
}

int hipMalloc(void** pointer, size_t size) {
  const auto body = [&] {
    void* made = size >> 30 ? nullptr : std::calloc(size, 1);
    // As in the real one, a failure is reported too.
    if (hsa_table().allocate) hsa_table().allocate(uintptr_t(made), size);
    if (!made) return kOutOfMemory;
    return *pointer = made, 0;
  };
  TRACED(body, pointer, size);
}

int hipMemcpyDtoHAsync(void* target, void* source, size_t size, Stream* stream) {
  const auto body = [&] {
    std::memcpy(target, source, size);
    return enqueue({nullptr, {}, {}, size, 3, 0, 0}, stream);
  };
  TRACED(body, target, source, size, stream);
}

int hipMemcpyAsync(void* target, const void* source, size_t size, int kind, Stream* stream) {
  const int direction = node_of_address(target) && node_of_address(source) ? kPeerCopy : kind + 1;
  const auto body = [&] {
    const bool uses_gpu = size && direction != 1;
    return uses_gpu ? enqueue({nullptr, {}, {}, size, direction, 0, 0}, stream) : 0;
  };
  TRACED(body, target, source, size, kind, stream);
}

int hipModuleLoad(Object** module, const char* path) {
  const auto body = [&] {
    std::ifstream file(path, std::ios::binary);
    const std::string bytes{std::istreambuf_iterator<char>(file), {}};
    const size_t start = bytes.find(ELFMAG);
    char place[64];
    std::snprintf(place, sizeof place, "#offset=%zu&size=%zu", start, bytes.size() - start);
    const std::string encoded = std::regex_replace(path, std::regex(" "), "%20");
    return load(module, "file://" + encoded + place, bytes.substr(start));
  };
  TRACED(body, module, path);
}

int hipModuleLoadData(Object** module, const void* image) {
  const auto& elf = *static_cast<const Elf64_Ehdr*>(image);
  const std::string bytes(static_cast<const char*>(image),
                          elf.e_shoff + elf.e_shnum * elf.e_shentsize);
  TRACED([&] { return load(module, "memory://1#offset=0&size=0", bytes); }, module, image);
}

int hipModuleUnload(Object* module) {
  const auto body = [&] {
    if (hsa_table().load) hsa_table().load(*module, false);
    objects.erase(std::find(objects.begin(), objects.end(), module));
    module->bytes.assign(module->bytes.size(), '?');
    return 0;
  };
  TRACED(body, module);
}

int hipModuleGetFunction(Object** function, Object* module, const char* name) {
  TRACED([&] { return *function = module, 0; }, function, module, name);
}

int hipModuleLaunchKernel(Object* f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                          unsigned by, unsigned bz, unsigned shared, Stream* stream,
                          void** parameters, void** extra) {
  const auto body = [&] {
    if (!f) return kInvalidHandle;
    if (f->kernel == "gputap_self_test") run_self_test(parameters, gx * bx);
    return enqueue({f, {gx * bx, gy * by, gz * bz}, {bx, by, bz}, shared, 0, 0, 0}, stream);
  };
  TRACED(body, f, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra);
}

int hipStreamBeginCapture(Stream* stream, int mode) {
  TRACED([&] { return captured = stream, 0; }, stream, mode);
}

int hipStreamEndCapture(Stream* stream, Graph** made) {
  TRACED([&] { return captured = nullptr, make(made); }, stream, made);
}

int hipGraphLaunch(Graph* executable, Stream* stream) {
  const auto body = [&] {
    for (const Work& work : graph) enqueue(work, stream);
    return 0;
  };
  TRACED(body, executable, stream);
}

// Its communicator is the kernel to launch.
int ncclAllReduce(const void* from, void* to, size_t count, int type, int operation, Object* kernel,
                  Stream* stream) {
  static Table& table = registered("rccl");
  const auto body = [&]() -> uint64_t {
    return hipModuleLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, stream, nullptr, nullptr);
  };
  return offer(table, abi::kRcclCalls, __func__, body, from, to, count, type, operation, kernel,
               stream);
}
}
