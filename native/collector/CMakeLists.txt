gputap_add_library(collector EXPORTS exports.map SOURCES channel.cpp control.cpp spool.cpp)
