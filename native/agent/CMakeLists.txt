gputap_add_library(agent LIBC_ONLY EXPORTS exports.map SOURCES
  clock.cpp compatibility.cpp control.cpp counter_check.cpp entry.cpp framework.cpp launch.cpp
  library_loads.cpp marker_slots.cpp modules.cpp nvtx.cpp nvtx_payloads.cpp python.cpp recording.cpp
  spans.cpp startup.cpp texts.cpp threads.cpp transport.cpp worker.cpp ../loader/fork_guard.cpp)
# musl lacks the checking functions, and could not load the agent to learn that it stays passive.
target_compile_options(gputap_agent PRIVATE -U_FORTIFY_SOURCE)
target_link_libraries(gputap_agent PRIVATE pystack_core)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Else a prefetch for writing becomes one for reading.
  target_compile_options(gputap_agent PRIVATE -mprfchw)
endif()
# It runs before a sanitizer's own constructors.
set_source_files_properties(library_loads.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
