# Optimised code is unwound from outside. Code with frame pointers needs a short stop.
foreach(level O0 O2)
  add_executable(stuck_${level} stuck.c)
  target_compile_options(stuck_${level} PRIVATE -${level} -g -fno-optimize-sibling-calls)
  target_link_libraries(stuck_${level} PRIVATE pthread)
endforeach()
