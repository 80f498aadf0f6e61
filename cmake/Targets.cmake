# The kinds of native target that gputap ships.
include(CheckCXXSourceCompiles)

set(GPUTAP_INSTALL_DIR gputap/_native/lib)
set(GPUTAP_SANITIZE "" CACHE STRING "Sanitizers to build with, as given to -fsanitize")
if(GPUTAP_SANITIZE)
  add_compile_options(-fsanitize=${GPUTAP_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${GPUTAP_SANITIZE})
endif()

check_cxx_source_compiles("
  #include <atomic>
  #include <cstdint>
  std::atomic<std::uint64_t> wide;
  std::atomic<std::uint8_t> narrow;
  int main() { return wide.fetch_add(1) + narrow.fetch_add(1); }" GPUTAP_ATOMICS_ARE_BUILT_IN)
if(NOT GPUTAP_ATOMICS_ARE_BUILT_IN)
  link_libraries(atomic)
endif()

# gputap_add_library(NAME EXPORTS map [LIBC_ONLY] SOURCES file...) makes libgputap_NAME.so, which
# exports only what the version script lists: hidden visibility alone leaks `operator new`.
# LIBC_ONLY leaves out the C++ runtime. Others link it statically, so that they never clash with
# the copy that a program brings.
function(gputap_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg LIBC_ONLY EXPORTS SOURCES)
  set(target gputap_${name})
  cmake_path(ABSOLUTE_PATH arg_EXPORTS)
  add_library(${target} SHARED ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${arg_EXPORTS})
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${arg_EXPORTS},-z,defs,-z,now,-z,nodelete,-z,noexecstack,--as-needed"
    -static-libgcc)
  # Our own libraries use the types of gputap.h, not its slot.
  target_compile_definitions(${target} PRIVATE $<$<NOT:$<STREQUAL:${name},markers>>:GPUTAP_DISABLE>)
  target_link_libraries(${target} PRIVATE pthread ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -fno-plt)
  if(arg_LIBC_ONLY)
    target_compile_options(${target} PRIVATE -ftls-model=initial-exec
      "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics>")
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  else()
    target_link_options(${target} PRIVATE -static-libstdc++)
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION ${GPUTAP_INSTALL_DIR})
endfunction()

# gputap_add_program(NAME file...) makes the helper program gputap-NAME.
function(gputap_add_program name)
  add_executable(gputap-${name} ${ARGN})
  target_link_options(gputap-${name} PRIVATE -static-libstdc++ -static-libgcc)
  install(TARGETS gputap-${name} RUNTIME DESTINATION ${GPUTAP_INSTALL_DIR})
endfunction()

# Sets `variable` to the folder of the build Python's packages that holds the file `relative`.
function(gputap_find_in_wheels variable relative)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import os, sys
found = [os.path.join(folder, sys.argv[1]) for folder in sys.path]
print(next((os.path.dirname(path) for path in found if os.path.exists(path)), ''))" ${relative}
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()

# Sets `variable` to the number that `header` defines as `macro`.
function(gputap_read_version variable header macro)
  file(STRINGS ${header} line REGEX "^#[ \t]*define[ \t]+${macro}[ \t]+[0-9]+" LIMIT_COUNT 1)
  string(REGEX REPLACE ".*${macro}[ \t]+([0-9]+).*" "\\1" number "${line}")
  set(${variable} "${number}" PARENT_SCOPE)
endfunction()
