set(table ${PROJECT_SOURCE_DIR}/src/gputap/runtime_calls.py)
add_custom_command(OUTPUT roles.inc
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate_roles.py ${table} roles.inc
  DEPENDS generate_roles.py ${table})

# What the CUDA and ROCm back ends share. Each links a copy of its own.
add_library(gputap_backends STATIC EXCLUDE_FROM_ALL
  call_plan.cpp captures.cpp import_slots.cpp loaded_libraries.cpp process.cpp roles.inc
  ../loader/fork_guard.cpp)
target_link_libraries(gputap_backends PRIVATE pthread ${CMAKE_DL_LIBS})
target_include_directories(gputap_backends PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(gputap_backends PRIVATE GPUTAP_DISABLE)
