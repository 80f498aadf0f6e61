// usage: patch_imports FOLDER STEP...   Takes the steps, and prints a line for those with a result.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <thread>

#include "backends/import_slots.h"
#include "loader/fork_guard.h"

using namespace gputap::backends;
using Scale = int (*)(int);

namespace {

std::string folder;
std::map<std::string, void*> handles;
std::atomic<int> hook_calls, tool_calls;
ImportPatcher* patcher;

int on_scale(Scale next, int value) {
  ++hook_calls;
  return next(value);
}

void* open_library(const std::string& name, int flags = RTLD_LOCAL) {
  void* handle = dlopen((folder + "/lib" + name + ".so").c_str(), RTLD_LAZY | flags);
  if (!handle) std::puts(dlerror()), std::exit(1);
  return handles[name] = handle;
}

Scale function(const std::string& library, const char* name) {
  return Scale(dlsym(handles.at(library), name));
}

uintptr_t* slot_of(const std::string& name) {
  uintptr_t* slot = nullptr;
  const auto address = uintptr_t(function(name, "call"));
  with_loaded_libraries([&](const LoadedLibraries& all) {
    all.at_address(address)->for_each_import([&](const Library::Import& import) {
      if (std::strcmp(import.name, "scale") == 0) slot = import.slot;
    });
  });
  return slot;
}

// Another tool, which takes what the slot held for the original, and leaves its page writable.
Scale tool_next;

int tool_hook(int value) {
  ++tool_calls;
  return tool_next(value);
}

Scale tool_store(const std::string& name, Scale value) {
  uintptr_t* slot = slot_of(name);
  const uintptr_t size = getpagesize();
  mprotect(reinterpret_cast<void*>(uintptr_t(slot) & ~(size - 1)), size, PROT_READ | PROT_WRITE);
  return Scale(std::exchange(*slot, uintptr_t(value)));
}

void print_protection(const std::string& name) {
  std::ifstream maps("/proc/self/maps");
  const auto slot = uintptr_t(slot_of(name));
  uintptr_t start, end;
  char mode[5];
  for (std::string line; std::getline(maps, line);)
    if (std::sscanf(line.c_str(), "%lx-%lx %4s", &start, &end, mode) == 3 && slot >= start &&
        slot < end)
      std::puts(mode);
}

void print_status(const PatchStatus& status) {
  std::string line;
  for (const auto& [name, count] : {std::pair{"patched", status.patched},
                                    {"rebound", status.rebound},
                                    {"waiting", status.waiting},
                                    {"overridden", status.overridden},
                                    {"failed", status.failed}})
    if (count) line += (line.empty() ? "" : " ") + std::to_string(count) + " " + name;
  std::puts(line.empty() ? "none" : line.c_str());
}

// Runs `work` while another thread patches and restores as fast as it can.
template <class Work>
void while_patching(Work work) {
  std::atomic<bool> is_done{};
  std::thread other([&] {
    while (!is_done) {
      patcher->apply();
      std::this_thread::yield();
      patcher->undo();
    }
  });
  const int wrong = work();
  is_done = true;
  other.join();
  std::printf("%d wrong\n", wrong);
}

int reload_and_call(const std::string& name) {
  int wrong = 0;
  for (int round = 0; round < 200 || !hook_calls; ++round) {
    void* handle = open_library(name);
    const Scale call = function(name, "call");
    for (int i = 0; i < 2000; ++i) wrong += call(i) != i * 10;
    dlclose(handle);
  }
  return wrong;
}

int fork_and_load(const std::string& name) {
  int wrong = 0;
  for (int round = 0; round < 50; ++round) {
    const pid_t child = fork();
    if (!child) {
      alarm(60);
      open_library(name);
      _exit(function(name, "call")(1) != 10);
    }
    int status;
    waitpid(child, &status, 0);
    wrong += status != 0;
  }
  return wrong;
}

void take_step(const std::string& verb, const std::string& name) {
  static uintptr_t remembered;
  if (verb == "open") {
    open_library(name);
  } else if (verb == "open-global") {
    open_library(name, RTLD_GLOBAL);
  } else if (verb == "close") {
    dlclose(handles.at(name));
    const bool stays = dlopen((folder + "/lib" + name + ".so").c_str(), RTLD_LAZY | RTLD_NOLOAD);
    std::puts(stays ? "still loaded" : "unloaded");
  } else if (verb == "apply") {
    print_status(patcher->apply());
  } else if (verb == "undo") {
    patcher->undo();
  } else if (verb == "call") {
    const int result = function(name, "call")(1);
    std::printf("%d", result);
    for (; hook_calls; --hook_calls) std::printf(" hook");
    for (; tool_calls; --tool_calls) std::printf(" tool");
    std::puts("");
  } else if (verb == "remember") {
    remembered = *slot_of(name);
  } else if (verb == "compare") {
    std::puts(*slot_of(name) == remembered ? "same" : "changed");
  } else if (verb == "protection") {
    print_protection(name);
  } else if (verb == "tool") {
    tool_next = tool_store(name, tool_hook);
  } else if (verb == "untool") {
    tool_store(name, tool_next);
  } else if (verb == "apply-in-resolver") {
    const auto definition = uintptr_t(function(name, "times_ten"));
    patcher = new ImportPatcher({hook<on_scale>("scale", definition)});
    *static_cast<void (**)()>(dlsym(handles.at(name), "during_resolution")) = [] {
      std::thread([] { print_status(patcher->apply()); }).join();
    };
  } else if (verb == "race") {
    while_patching([&] { return reload_and_call(name); });
  } else if (verb == "fork") {
    while_patching([&] { return fork_and_load(name); });
  } else {
    std::exit(2);
  }
}

}  // namespace

int main(int count, char** words) {
  gputap::loader::watch_forks();
  folder = words[1];
  patcher = new ImportPatcher({hook<on_scale>("scale")});
  for (int i = 2; i < count; ++i) {
    const std::string step = words[i];
    const size_t colon = step.find(':');
    take_step(step.substr(0, colon), colon == step.npos ? "" : step.substr(colon + 1));
  }
}
