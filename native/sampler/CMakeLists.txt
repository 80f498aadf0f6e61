# The unwinder's gate comes later, and follows this one if this one is ON.
_gputap_wish(UNWIND "")
string(TOUPPER "${GPUTAP_ENABLE_SAMPLER}" own_wish)
set(missing "${libdw_missing}")
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(missing "an x86-64 machine")
elseif(wish STREQUAL "OFF" AND NOT own_wish STREQUAL "ON")
  set(missing "the UNWIND gate")
endif()
gputap_gate(SAMPLER MISSING "${missing}" DETAIL "${libdw_found}")
if(NOT GPUTAP_WITH_SAMPLER)
  return()
endif()

gputap_add_library(sampler EXPORTS exports.map SOURCES
  events.cpp interpreter.cpp output.cpp overflow.cpp
  polling.cpp ring_buffer.cpp sampler.cpp stack_consistency.cpp target.cpp tasks.cpp)
target_link_libraries(gputap_sampler PRIVATE pystack unwinder)
