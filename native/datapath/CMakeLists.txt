find_package(SQLite3 QUIET)
if(NOT SQLite3_FOUND)
  message(FATAL_ERROR "SQLite's headers are missing: install libsqlite3-dev (or sqlite-devel)")
endif()

gputap_add_library(datapath EXPORTS exports.map
  SOURCES factorize.cpp graph.cpp lanes.cpp sqlite_columns.cpp track_events.cpp)
target_include_directories(gputap_datapath PRIVATE ${SQLite3_INCLUDE_DIRS})
target_link_libraries(gputap_datapath PRIVATE ${SQLite3_LIBRARIES})
