// The SDK's contexts. They can be created only once, so all are, and each recording starts its own.
#pragma once

#include <string>

#include "rocm/abi/sdk.h"

namespace gputap::rocm::sdk {

// These two run inside the SDK's call of `initialize`. `configure` returns why it could not.
void describe_agents();
std::string configure(bool is_recorded, bool prefers_hook);

// Why this recording cannot have what it asks for, or nothing.
std::string configuration_conflict();
// Starts and stops contexts as `settings` say.
void apply_settings();
void flush();
// For a thread of the program, which must not wait for the worker.
void flush_before_unload();
void note_detach_state();

void on_contexts_stopped();
void on_finalize();

// Makes a buffer whose records go to `receive`, with `device`. Zero on failure.
using Receive = void (*)(const abi::RecordHeader& record, uint32_t device);
abi::Id make_buffer(abi::Id context, Receive receive, uint32_t device);

// The services' receivers.
void on_call(abi::Callback callback, uint64_t* user_data, void*);
void on_marker(abi::Callback callback, uint64_t* user_data, void*);
void on_work(const abi::RecordHeader& record, uint32_t);
// Null past the last.
const char* operation_name(abi::CallbackKind kind, int32_t operation);

}  // namespace gputap::rocm::sdk
