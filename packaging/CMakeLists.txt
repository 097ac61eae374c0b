# What `cmake --install` lays down, and the man pages.
set(PROFD_UNIT_DIR lib/systemd/system CACHE STRING "Where the systemd unit goes")

install(TARGETS profd profctl)
install(FILES profd.sysusers DESTINATION lib/sysusers.d RENAME profd.conf)
install(FILES profd.conf DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
install(FILES ../README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN man EXCLUDE)
install(FILES ../cli/completion/profctl.bash
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME profctl)
install(FILES ../cli/completion/_profctl DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)

# The unit names the daemon by its full path, which `cmake --install --prefix` may still change.
install(CODE "
  get_filename_component(bindir \"${CMAKE_INSTALL_BINDIR}\" ABSOLUTE BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
  configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/profd.service.in\" \"${CMAKE_CURRENT_BINARY_DIR}/profd.service\" @ONLY)
  configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/profd-push.service.in\" \"${CMAKE_CURRENT_BINARY_DIR}/profd-push.service\" @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/profd.service DESTINATION ${PROFD_UNIT_DIR})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/profd-push.service DESTINATION ${PROFD_UNIT_DIR})

find_program(SCDOC scdoc REQUIRED)
file(GLOB manuals CONFIGURE_DEPENDS ../docs/man/*.scd)
foreach(source ${manuals})
  get_filename_component(page ${source} NAME_WLE)
  string(REGEX MATCH "[0-9]$" section ${page})
  add_custom_command(OUTPUT ${page} COMMAND ${SCDOC} < ${source} > ${page} DEPENDS ${source})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  list(APPEND pages ${page})
endforeach()
add_custom_target(manuals ALL DEPENDS ${pages})
