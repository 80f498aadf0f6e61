gputap_find_in_wheels(headers_13 nvidia/cu13/include/cupti.h)
gputap_find_in_wheels(runtime_13 nvidia/cu13/include/cuda_runtime_api.h)
gputap_find_in_wheels(crt_13 nvidia/cu13/include/crt/host_defines.h)
gputap_find_in_wheels(cupti_12 nvidia/cuda_cupti/include/cupti.h)
gputap_find_in_wheels(runtime_12 nvidia/cuda_runtime/include/cuda.h)
gputap_find_in_wheels(crt_12 nvidia/cuda_nvcc/include/crt)

set(missing "")
foreach(pair headers_13:nvidia-cuda-cupti runtime_13:nvidia-cuda-runtime crt_13:nvidia-cuda-crt
    cupti_12:nvidia-cuda-cupti-cu12 runtime_12:nvidia-cuda-runtime-cu12 crt_12:nvidia-cuda-nvcc-cu12)
  string(REPLACE ":" ";" pair ${pair})
  list(POP_FRONT pair folder)
  if(NOT ${folder})
    string(APPEND missing " ${pair}")
  endif()
endforeach()
if(missing)
  set(missing "the Python packages${missing}")
else()
  gputap_read_version(version_12 ${cupti_12}/cupti_version.h CUPTI_API_VERSION)
  gputap_read_version(version_13 ${headers_13}/cupti_version.h CUPTI_API_VERSION)
endif()
gputap_gate(CUDA GROUP GPU MISSING "${missing}" DETAIL "CUPTI API ${version_12} and ${version_13}")
if(NOT GPUTAP_WITH_CUDA)
  return()
endif()
set(GPUTAP_CUDA_HEADERS ${headers_13} CACHE INTERNAL "")

# Each release has calls that the other lacks, so each gets a table built on its own headers.
set(folders_12 ${cupti_12} ${runtime_12} ${crt_12})
set(folders_13 ${headers_13})
foreach(major 12 13)
  set(table ${CMAKE_CURRENT_BINARY_DIR}/calls_${major}.cpp)
  add_custom_command(OUTPUT ${table}
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate_calls.py
      ${table} ${major} ${CMAKE_CXX_COMPILER} ${folders_${major}}
    DEPENDS generate_calls.py)
  add_library(gputap_cuda_calls_${major} OBJECT ${table})
  target_include_directories(gputap_cuda_calls_${major} SYSTEM PRIVATE ${folders_${major}})
  target_compile_options(gputap_cuda_calls_${major} PRIVATE -g0 -Wno-deprecated-declarations)
endforeach()

gputap_add_library(cuda EXPORTS exports.map SOURCES
  activity.cpp activity_records.cpp api_call_gate.cpp backend.cpp buffers.cpp calls.cpp
  code_objects.cpp controller.cpp correlation.cpp counter_check.cpp import_hooks.cpp launching_threads.cpp
  library.cpp life_cycle.cpp pc_sampling.cpp plans.cpp subscriber.cpp)
target_include_directories(gputap_cuda SYSTEM PRIVATE ${headers_13})
target_link_libraries(gputap_cuda PRIVATE gputap_backends gputap_cuda_calls_12 gputap_cuda_calls_13)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Nearly as quick as initial-exec TLS, and the library still loads if that reserve is used up.
  set_source_files_properties(calls.cpp PROPERTIES COMPILE_OPTIONS -mtls-dialect=gnu2)
endif()
