if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|aarch64")
  return()
endif()
set(CMAKE_C_VISIBILITY_PRESET default)

foreach(factor 10 100)
  add_library(times_${factor} SHARED definer.c)
  target_compile_definitions(times_${factor} PRIVATE FACTOR=${factor})
endforeach()
target_link_options(times_100 PRIVATE LINKER:--hash-style=sysv)

foreach(kind lazy now no_plt other_copy)
  add_library(importer_${kind} SHARED importer.c)
  target_link_libraries(importer_${kind} PRIVATE times_$<IF:$<STREQUAL:${kind},other_copy>,100,10>)
endforeach()
target_link_options(importer_lazy PRIVATE LINKER:-z,relro,-z,lazy)
target_link_options(importer_other_copy PRIVATE LINKER:-z,relro,-z,lazy)
target_link_options(importer_now PRIVATE LINKER:-z,relro,-z,now)
target_compile_options(importer_no_plt PRIVATE -fno-plt)

add_library(slow_resolver SHARED slow_resolver.c)

add_executable(patch_imports patch_imports.cpp ${PROJECT_SOURCE_DIR}/native/backends/import_slots.cpp
  ${PROJECT_SOURCE_DIR}/native/backends/loaded_libraries.cpp
  ${PROJECT_SOURCE_DIR}/native/loader/fork_guard.cpp)
target_link_libraries(patch_imports PRIVATE pthread ${CMAKE_DL_LIBS})
