add_executable(endings endings.c)
target_link_libraries(endings PRIVATE pthread)
add_executable(marked marked.cpp)
target_link_libraries(marked PRIVATE pthread)
