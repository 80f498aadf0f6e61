add_executable(hostile ../tools/hostile.c)
target_link_libraries(hostile PRIVATE pthread ${CMAKE_DL_LIBS})
add_executable(restricted restricted.c)
