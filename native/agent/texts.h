// Sends names and code objects once, so that records can refer to them by number.
#pragma once

#include "agent/state.h"

namespace gputap::agent {

// Never zero.
uint64_t hash(const void* bytes, size_t size);

wire::TextId intern(Thread& thread, const void* bytes, size_t size);
wire::TextId intern(const void* bytes, size_t size);
wire::TextId define(const void* bytes, size_t size);
void note(const char* topic, const char* text);

}  // namespace gputap::agent
