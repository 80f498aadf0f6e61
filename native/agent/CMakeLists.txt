gputap_add_library(agent LIBC_ONLY EXPORTS exports.map SOURCES
  control.cpp entry.cpp launch.cpp marker_slots.cpp nvtx.cpp recording.cpp spans.cpp texts.cpp
  threads.cpp transport.cpp worker.cpp)
