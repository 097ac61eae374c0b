# The assembler embeds the files of web/, which the compiler's dependency lists know nothing of.
file(GLOB web_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/web/*)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/html.c ${CMAKE_CURRENT_LIST_DIR}/annotation.c PROPERTIES
  OBJECT_DEPENDS "${web_files}" COMPILE_DEFINITIONS WEB_DIR="${CMAKE_CURRENT_LIST_DIR}/web")
target_link_libraries(profd_cli PUBLIC m)
