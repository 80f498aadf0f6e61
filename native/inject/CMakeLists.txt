set(missing "${libdw_missing}")
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(missing "an x86-64 machine")
endif()
gputap_gate(INJECT MISSING "${missing}" DETAIL "${libdw_found}")
if(NOT GPUTAP_WITH_INJECT)
  return()
endif()

add_library(tracing STATIC image.cpp stop_policy.cpp safe_point.cpp tracee.cpp syscalls.cpp)
target_link_libraries(tracing PUBLIC libdw)

gputap_add_program(inject main.cpp seccomp.cpp stub_x86_64.S stub.cpp)
target_link_libraries(gputap-inject PRIVATE tracing)

gputap_add_program(hold hold.cpp)
target_link_libraries(gputap-hold PRIVATE tracing)
