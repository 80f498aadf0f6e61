if(NOT GPUTAP_WITH_CUDA)
  return()
endif()

foreach(api runtime driver)
  file(STRINGS ${GPUTAP_CUDA_HEADERS}/cupti_${api}_cbid.h lines REGEX "_TRACE_CBID_(__)?cu.* = ")
  list(TRANSFORM lines REPLACE ".*_CBID_([A-Za-z0-9_]+) *= *([0-9]+).*" "{\\2, \"\\1\"},")
  list(JOIN lines "\n" names)
  file(CONFIGURE OUTPUT ${api}_names.inc CONTENT "${names}")
endforeach()

# One library stands in for the runtime, the driver and CUPTI.
add_library(fake_cupti SHARED fake_cupti.cpp fake_runtime.cpp fake_timeline.cpp)
set_target_properties(fake_cupti PROPERTIES
  OUTPUT_NAME cupti SOVERSION 13 CXX_VISIBILITY_PRESET default)
target_include_directories(fake_cupti SYSTEM PRIVATE
  ${GPUTAP_CUDA_HEADERS} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fake_cupti PRIVATE ${CMAKE_DL_LIBS})

foreach(binding lazy now)
  add_library(rival_${binding} SHARED rival.cpp)
  set_target_properties(rival_${binding} PROPERTIES CXX_VISIBILITY_PRESET default)
  target_include_directories(rival_${binding} SYSTEM PRIVATE ${GPUTAP_CUDA_HEADERS})
  target_link_libraries(rival_${binding} PRIVATE fake_cupti)
  target_link_options(rival_${binding} PRIVATE LINKER:-z,relro,-z,${binding})
endforeach()
