gputap_add_library(agent LIBC_ONLY EXPORTS exports.map SOURCES
  arrivals.cpp control.cpp entry.cpp launch.cpp marker_slots.cpp nvtx.cpp python.cpp recording.cpp
  spans.cpp texts.cpp threads.cpp transport.cpp worker.cpp)
target_link_libraries(gputap_agent PRIVATE pystack_core)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Else a prefetch for writing becomes one for reading.
  target_compile_options(gputap_agent PRIVATE -mprfchw)
endif()
# It runs before a sanitizer's own constructors.
set_source_files_properties(arrivals.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
