gputap_add_library(markers LIBC_ONLY EXPORTS exports.map SOURCES markers.cpp)
