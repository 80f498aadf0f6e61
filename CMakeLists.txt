cmake_minimum_required(VERSION 3.25...3.31)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(gputap VERSION ${version} LANGUAGES C CXX ASM)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra>")
add_compile_definitions(GPUTAP_VERSION="${PROJECT_VERSION}")
include_directories(native src/gputap/include)

option(GPUTAP_BUILD_TESTS "Build the stand-in libraries and programs that the tests use" OFF)
set(GPUTAP_BUNDLED_LICENSES "" CACHE PATH "The licences of the libraries that a wheel will bundle")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
include(cmake/Targets.cmake)
include(cmake/Gates.cmake)
include(cmake/Libdw.cmake)

file(GLOB parts CONFIGURE_DEPENDS native/*/CMakeLists.txt)
if(GPUTAP_BUILD_TESTS)
  file(GLOB test_parts CONFIGURE_DEPENDS tests/*/CMakeLists.txt)
endif()
foreach(part IN LISTS parts test_parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

if(GPUTAP_BUNDLED_LICENSES)
  install(DIRECTORY ${GPUTAP_BUNDLED_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
endif()

gputap_report_gates()
