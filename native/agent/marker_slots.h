#pragma once

namespace gputap::agent {

// Points the slot of every loaded file that includes gputap.h at this agent.
void fill_marker_slots();

}  // namespace gputap::agent
