set(missing "${libdw_missing}")
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(missing "an x86-64 machine")
endif()
gputap_gate(INJECT MISSING "${missing}" DETAIL "${libdw_found}")
if(NOT GPUTAP_WITH_INJECT)
  return()
endif()

gputap_add_program(inject
  image.cpp main.cpp safe_point.cpp seccomp.cpp stub_x86_64.S takeover.cpp tracee.cpp waits.cpp)
target_link_libraries(gputap-inject PRIVATE libdw)
