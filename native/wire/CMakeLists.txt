file(GLOB headers CONFIGURE_DEPENDS record.h records/*.h)
set(layouts ${CMAKE_CURRENT_BINARY_DIR}/records.json)
add_custom_command(OUTPUT ${layouts}
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/describe.py ${layouts} ${headers}
  DEPENDS describe.py ${headers})
add_custom_target(gputap_record_layouts ALL DEPENDS ${layouts})
install(FILES ${layouts} DESTINATION ${GPUTAP_INSTALL_DIR})
