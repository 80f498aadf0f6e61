// Gives each thread its identity in a recording, and sees it start and end.
#pragma once

#include "agent/state.h"

namespace gputap::agent {

void watch_thread_ends();
// Makes `thread` part of the present recording. False if there is none.
bool adopt_thread(Thread& thread);
void announce(Thread& thread);
void send_thread_end(Thread& thread);
void name_thread(uint32_t system_tid, const char* name);
void in_vendor_tool(bool inside);
void set_vendor_code(uintptr_t start, uintptr_t size);

// Starts a thread of ours, with all signals blocked.
int start_tool_thread(pthread_t* handle, void* (*routine)(void*));
// The first call that such a thread makes.
void become_tool_thread(const char* name);

}  // namespace gputap::agent
