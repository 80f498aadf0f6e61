#include "rocm/sdk/code_objects.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "rocm/devices.h"
#include "rocm/sdk/library.h"
#include "rocm/sdk/pc_sampling.h"
#include "rocm/sdk/services.h"
#include "wire/records/code.h"

namespace gputap::rocm::sdk::code_objects {
namespace {

constexpr uint64_t kMaxObjectBytes = uint64_t{1} << 30;
// A kernel's record can come after its code is gone, so the last names are kept a while.
constexpr size_t kUnloadedSymbolsKept = 4096;

struct Object {
  wire::CodeObjectLoad load;
  std::string uri;
  std::string bytes;  // of one that came from memory, which the program may use again
};

struct Kernel {
  std::string name;
  Symbol symbol;
  uint32_t recording;  // of symbol.name
};

// Under the tables' lock.
struct State {
  std::map<uint64_t, std::shared_ptr<const Object>> objects;
  std::unordered_map<uint64_t, Kernel> kernels;
  std::deque<uint64_t> unloaded_kernels;
  uint32_t sent_to = 0;  // the recording that has them

  bool is_recorded_now() const { return sent_to && sent_to == host->recording_id(); }
};

template <class Action>
auto with_state(Action action) {
  std::lock_guard lock(tables_mutex());
  return action(forever<State>());
}

// A size of zero is the rest of the file. Empty unless it is an ELF file.
std::string read_object(const std::string& path, uint64_t offset, uint64_t size) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  if (struct stat facts; !size && fstat(fd, &facts) == 0) size = facts.st_size - offset;
  std::string bytes(size <= kMaxObjectBytes ? size : 0, '\0');
  const bool is_whole = pread(fd, bytes.data(), bytes.size(), offset) == ssize_t(size);
  close(fd);
  return is_whole && starts(bytes, "\177ELF") ? std::move(bytes) : std::string();
}

// The URI is file://PATH#offset=N&size=N, with the path percent-encoded.
std::string read_uri(const std::string& uri) {
  if (!starts(uri, "file://")) return {};
  const size_t end = std::min(uri.find_first_of("#?"), uri.size());
  std::string path;
  for (size_t at = std::strlen("file://"); at < end; ++at) {
    unsigned code;
    if (std::sscanf(&uri[at], "%%%2x", &code) == 1) {
      path += char(code);
      at += 2;
    } else {
      path += uri[at];
    }
  }
  const auto number = [&](const char* key) {
    const char* found = std::strstr(uri.c_str() + end, key);
    return found ? std::strtoull(found + std::strlen(key), nullptr, 0) : 0;
  };
  return read_object(path, number("offset="), number("size="));
}

void send(const Object& object, uint64_t time) {
  wire::CodeObjectLoad load = object.load;
  load.time = time;
  load.uri = intern(object.uri.c_str());
  if (settings.samples) {
    const std::string from_file = read_uri(object.uri);
    const std::string& bytes = from_file.empty() ? object.bytes : from_file;
    if (!bytes.empty()) load.bytes = host->define(bytes.data(), bytes.size());
  }
  host->emit(&load.header);
}

void remove(uint64_t id) {
  // The SDK names a sample's object when it delivers the sample, so that must come first.
  if (with_state([](State& state) { return state.is_recorded_now(); })) flush_before_unload();
  auto unload = wire::make<wire::CodeObjectUnload>();
  unload.code_object = id;
  unload.time = host->now();
  if (with_state([&](State& state) { return state.objects.erase(id) && state.is_recorded_now(); }))
    host->emit(&unload.header);
}

void on_symbol(const abi::KernelSymbol& reported, bool is_loaded) {
  std::string_view name = reported.name ? reported.name : "";
  if (name.size() > 3 && name.substr(name.size() - 3) == ".kd") name.remove_suffix(3);
  with_state([&](State& state) {
    if (is_loaded) {
      state.kernels[reported.id] = {
          std::string(name), {0, reported.code_object, reported.vector_registers}, 0};
      return;
    }
    state.unloaded_kernels.push_back(reported.id);
    if (state.unloaded_kernels.size() <= kUnloadedSymbolsKept) return;
    state.kernels.erase(state.unloaded_kernels.front());
    state.unloaded_kernels.pop_front();
  });
}

}  // namespace

void on_callback(abi::Callback callback, uint64_t*, void*) {
  const bool is_load = callback.phase == abi::kEnter;
  guarded([&] {
    if (callback.operation == abi::kSymbolOperation) {
      if (const auto* symbol = checked_record<abi::KernelSymbol>(callback.payload))
        on_symbol(*symbol, is_load);
    } else if (const auto* object = checked_record<abi::CodeObject>(callback.payload)) {
      if (is_load)
        add(*object, devices::of_agent(object->agent));
      else
        remove(object->id);
    }
  });
}

void add(const abi::CodeObject& reported, uint32_t device) {
  const uint64_t time = host->now();
  auto object = std::make_shared<Object>();
  object->load = wire::make<wire::CodeObjectLoad>();
  object->load.code_object = reported.id;
  object->load.load_base = reported.load_base;
  object->load.load_size = reported.load_size;
  object->load.load_delta = reported.load_delta;
  object->load.device = device;
  object->uri = reported.uri ? reported.uri : "";
  // Through /proc, because the memory of an object loaded long ago may be gone.
  if (reported.storage == abi::kStoredInMemory && reported.memory_size &&
      pc_sampling::is_configured())
    object->bytes =
        read_object("/proc/thread-self/mem", reported.memory_base, reported.memory_size);
  const bool is_recorded_now = with_state([&](State& state) {
    state.objects[reported.id] = object;
    return state.is_recorded_now();
  });
  if (is_recorded_now) send(*object, time);
}

void send_all() {
  const auto objects = with_state([](State& state) {
    state.sent_to = host->recording_id();
    return state.objects;
  });
  for (const auto& [id, object] : objects) send(*object, 0);
}

void forget_preloaded() {
  with_state([](State& state) {
    state.objects.erase(state.objects.lower_bound(kFirstPreloadedId), state.objects.end());
  });
}

bool is_known(uint64_t load_base) {
  return with_state([&](State& state) {
    for (const auto& [id, object] : state.objects)
      if (object->load.load_base == load_base) return true;
    return false;
  });
}

Symbol symbol(uint64_t id) {
  return with_state([&](State& state) {
    const auto found = state.kernels.find(id);
    if (found == state.kernels.end()) return Symbol{};
    Kernel& kernel = found->second;
    if (kernel.recording != host->recording_id() || !kernel.symbol.name) {
      kernel.recording = host->recording_id();
      kernel.symbol.name = intern(kernel.name.c_str());
    }
    return kernel.symbol;
  });
}

}  // namespace gputap::rocm::sdk::code_objects
