#include "rocm/sdk/start.h"

#include <cstdlib>

#include "export.h"
#include "rocm/hook/hooks.h"
#include "rocm/libraries.h"
#include "rocm/sdk/code_objects.h"
#include "rocm/sdk/library.h"
#include "rocm/sdk/services.h"

using namespace gputap::rocm;

GPUTAP_EXPORT abi::Tool* rocprofiler_configure(uint32_t, const char*, uint32_t, abi::Client*);

namespace gputap::rocm::sdk {
namespace {

enum StartMode { kBeforeRuntime, kByAttach, kLate };

constexpr uint32_t kFirstWithLateStart = 10300;
// Only variables with this prefix are passed on by AMD's attach library.
constexpr char kAgentVariable[] = "ROCP_GPUTAP_AGENT";
constexpr char kToolsVariable[] = "ROCP_TOOL_LIBRARIES";
constexpr char kInterpositionVariable[] = "ROCPROFILER_QUEUE_INTERPOSITION";

std::atomic<StartMode> start_mode{kBeforeRuntime};
std::atomic<bool> has_tried, is_configured, has_started, is_attached, must_stay_attached;
std::atomic<bool> has_set_interposition;
// The worker is inside gputap_backend_v1, and the agent starts the recording itself afterwards.
thread_local bool is_worker;

// rocprofiler-register's, found beforehand because `detach` may not use the loader.
int (*attach_tool)(const void* environment, const char* tool);
int (*detach_tool)();

struct FailureReason {
  std::string text = "its HIP is built without rocprofiler-sdk's support";
};

bool fail(std::string cause) {
  if (cause.empty()) return false;
  std::lock_guard lock(tables_mutex());
  forever<FailureReason>().text = std::move(cause);
  return true;
}

const char* library_of(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) ? found.dli_fname : "";
}

bool open_program_sdk() {
  const std::string path = find_library();
  if (fail(open_library(path))) return false;
  // Otherwise rocprofiler-register looks for the plain name, and aborts if there is none.
  if (!path.empty()) setenv("ROCPROFILER_REGISTER_LIBRARY", path.c_str(), 1);
  return true;
}

// PyTorch, for one, exports the function.
bool will_start_anyway() {
  for (const char* name :
       {kToolsVariable, "ROCPROFILER_REGISTER_LIBRARY", "ROCPROFILER_REGISTER_FORCE_LOAD"})
    if (const char* value = secure_getenv(name); value && *value) return true;
  return is_exported_by_another("rocprofiler_configure");
}

// HSA loads those, such as ROCm's debug agent, only while the SDK has no tool.
bool would_turn_off_hsa_tools() {
  const char* tools = secure_getenv("HSA_TOOLS_LIB");
  return tools && *tools && std::strcmp(tools, "0") != 0 &&
         !secure_getenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS") && !will_start_anyway();
}

// The SDK looks for it in the global scope, where a HIP that was loaded RTLD_LOCAL has not put it.
void make_register_global() {
  for (const std::string& path : loaded("librocprofiler-register"))
    dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

void force_configure_sdk(StartMode how) {
  make_register_global();
  start_mode = how;
  host->in_vendor_tool(true);
  const abi::Status status = api.force_configure(rocprofiler_configure);
  host->in_vendor_tool(false);
  if (is_configured) return;
  fail(status == abi::kLocked
           ? "another tool had started rocprofiler-sdk " + version_text(version) +
                 ", which then takes no more"
           : "rocprofiler-sdk did not take gputap as a tool (" + explain(status) + ')');
}

void find_attach_functions() {
  for (const std::string& path : loaded("librocprofiler-register"))
    if (void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      attach_tool =
          reinterpret_cast<decltype(attach_tool)>(dlsym(library, "rocprofiler_register_attach"));
      detach_tool =
          reinterpret_cast<decltype(detach_tool)>(dlsym(library, "rocprofiler_register_detach"));
    }
}

// AMD's attach leaves our path in ROCP_TOOL_LIBRARIES. Our file may be gone by the time that a
// child of the program uses the GPU, and the SDK aborts on a tool that it cannot open.
void clear_tools_variable() {
  const char* tools = std::getenv(kToolsVariable);
  if (tools && std::strcmp(tools, library_of(&start_mode)) == 0) unsetenv(kToolsVariable);
}

// This is the call that AMD's attach library has its thread make. Made from inside, it needs no
// ptrace, and it is undone even if the collector is killed.
void attach() {
  const uint32_t no_variables = 0;
  const char* tools = std::getenv(kToolsVariable);
  const std::string programs_tools = tools ? tools : "";
  if (!is_configured) start_mode = kByAttach;
  host->in_vendor_tool(true);
  const int status = attach_tool(&no_variables, library_of(&start_mode));
  host->in_vendor_tool(false);
  clear_tools_variable();
  if (tools) setenv(kToolsVariable, programs_tools.c_str(), 0);
  if (!is_attached)
    fail("AMD's attach failed with status " + std::to_string(status) +
         ", as it does once another tool has attached");
}

void start_late() {
  const std::string path = find_library();
  uint32_t found = version_by_name(path);
  if (!found && fail(open_library(path))) return;
  found = found ? found : version.load();
  if (found < kFirstWithLateStart) {
    fail("rocprofiler-sdk " + version_text(found) +
         " cannot start in a running program (`gputap run --standby` prepares one)");
  } else if (open_program_sdk()) {
    force_configure_sdk(kLate);
  }
}

// AMD's attach library has loaded us into a program that has no agent.
void load_agent() {
  const char* path = secure_getenv(kAgentVariable);
  if (!path) return;
  start_mode = kByAttach;
  void* agent = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  unsetenv(kAgentVariable);
  if (void* start = agent ? dlsym(agent, "gputap_agent_start_v1") : nullptr)
    reinterpret_cast<int (*)()>(start)();
}

int initialize(void*, void*) {
  guarded([] {
    describe_agents();
    has_started = true;
    // SDK 1.3.2's queue interposition copies each queue's write index as tracing starts, with no
    // lock against a launch under way. It also misses the queues made after AMD's attach.
    if (start_mode != kLate && !std::getenv(kInterpositionVariable))
      has_set_interposition = setenv(kInterpositionVariable, "0", 0) == 0;
    // Under `run`, this also makes the options known.
    const bool is_recorded = is_worker || (start_mode == kBeforeRuntime && join_recording());
    // Kernels on existing queues may bypass the SDK, and it lacks their names.
    const bool prefers_hook =
        start_mode == kLate && hook::has_hip() && hook::unavailable_reason().empty();
    if (fail(configure(is_recorded, prefers_hook))) has_started = false;
  });
  return 0;
}

int on_attach(void*, abi::Id*, uint64_t, void*) {
  is_attached = true;
  if (has_set_interposition.exchange(false)) unsetenv(kInterpositionVariable);
  clear_tools_variable();
  guarded(apply_settings);
  return 0;
}

void on_detach(void*) {
  is_attached = false;
  guarded(on_contexts_stopped);
}

}  // namespace

void start_before(const std::string& runtime) {
  // hip_compiler registers when a library with kernels is loaded. The SDK takes no tool once it has
  // started, so to start it then would shut out a profiler that the program imports next.
  if (has_tried || (runtime == "hip_compiler" && !will_start_anyway())) return;
  if (has_tried.exchange(true) || is_configured) return;
  if (would_turn_off_hsa_tools())
    fail("starting rocprofiler-sdk would turn off the tool in its HSA_TOOLS_LIB");
  else if (open_program_sdk())
    force_configure_sdk(kBeforeRuntime);
}

void start_in_running_program(bool can_wait) {
  is_worker = true;
  find_attach_functions();
  const bool is_prepared =
      attach_tool && detach_tool && !loaded("librocprofiler-sdk-attach").empty();
  if (is_configured) {
    if (start_mode == kByAttach && !is_attached && is_prepared) attach();
  } else if (!can_wait && !loaded("librocprofiler-register").empty()) {
    has_tried = true;
    if (is_prepared && open_program_sdk()) attach();
    if (!is_configured && !is_prepared) start_late();
  }
  if (start_mode == kLate && has_started && host->option("pc_sampling"))
    code_objects::find_preloaded();
  is_worker = false;
}

void stay_attached() { must_stay_attached = true; }

void detach() {
  if (!is_attached || !detach_tool) return;
  if (must_stay_attached)
    return host->note("detach",
                      "AMD's detach waits for the GPU with no limit, and some work had not ended. "
                      "So rocprofiler-sdk stays attached");
  detach_tool();
  // The SDK has stopped every context, also the one that follows code objects for the next attach.
  apply_settings();
}

bool is_started() { return has_started; }

bool is_late() { return start_mode == kLate; }

std::string why_not_started() {
  if (has_started) return "rocprofiler-sdk " + version_text(version) + " does not see its HIP";
  std::lock_guard lock(tables_mutex());
  return forever<FailureReason>().text;
}

std::string describe_start_mode() {
  const std::string text = "recorded through rocprofiler-sdk " + version_text(version);
  if (start_mode == kBeforeRuntime) return text;
  if (start_mode == kByAttach) return text + ", by AMD's attach";
  return text + (settings.sdk_has_work
                     ? ", started late. It may miss work on queues that were made before"
                     : ", started late, with kernels and copies from HIP's tracer hook");
}

}  // namespace gputap::rocm::sdk

GPUTAP_EXPORT abi::Tool* rocprofiler_configure(uint32_t, const char*, uint32_t,
                                               abi::Client* client) {
  using namespace sdk;
  static abi::Tool tool{sizeof tool, initialize, [](void*) { guarded(on_finalize); }, nullptr};
  if (!host && !gputap::find_host()) load_agent();
  if (!host) host = gputap::find_host();
  if (!host) {
    clear_tools_variable();
    return nullptr;
  }
  // The copy that calls is the one that the program uses.
  const char* caller = library_of(__builtin_return_address(0));
  bool is_usable = false;
  guarded([&] { is_usable = !fail(open_library(caller)); });
  if (!is_usable) {
    clear_tools_variable();
    return nullptr;
  }
  if (is_configured.exchange(true)) return nullptr;
  client->name = "gputap";
  return &tool;
}

GPUTAP_EXPORT abi::AttachableTool* rocprofiler_configure_attach(uint32_t, const char*, uint32_t,
                                                                abi::Client*) {
  static abi::AttachableTool tool{sizeof tool, sdk::on_attach, sdk::on_detach, nullptr};
  return &tool;
}
