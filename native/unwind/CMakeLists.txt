set(missing "${libdw_missing}")
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(missing "an x86-64 machine")
endif()
gputap_gate(UNWIND MISSING "${missing}" DETAIL "${libdw_found}" NEEDED_BY SAMPLER)
if(NOT GPUTAP_WITH_UNWIND)
  return()
endif()

add_library(unwinder STATIC code_file.cpp rule.cpp unwinder.cpp)
target_link_libraries(unwinder PUBLIC libdw)

gputap_add_library(unwind EXPORTS exports.map SOURCES exports.cpp)
target_link_libraries(gputap_unwind PRIVATE unwinder)
