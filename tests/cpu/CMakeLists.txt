# As people ship programs: optimised, and with no frame pointers.
add_compile_options(-O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls)

add_executable(cpu_target target.c)
target_link_libraries(cpu_target PRIVATE pthread ${CMAKE_DL_LIBS})

add_executable(cpu_restricted restricted.c)

if(GPUTAP_WITH_SAMPLER)
  add_executable(frame_holding frame_holding.cpp)
  target_link_libraries(frame_holding PRIVATE unwinder)
endif()

if(NOT GPUTAP_SANITIZE)
  add_library(old_kernel SHARED old_kernel.c)
  target_link_libraries(old_kernel PRIVATE ${CMAKE_DL_LIBS})

  add_executable(cpu_static_target target.c)
  target_compile_definitions(cpu_static_target PRIVATE STATIC)
  target_link_options(cpu_static_target PRIVATE -static -pthread LINKER:--eh-frame-hdr)
endif()

foreach(name first second)
  add_library(${name} SHARED plugin.c)
  target_compile_definitions(${name} PRIVATE NAME=in_${name})
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET default)
endforeach()
