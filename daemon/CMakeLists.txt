pkg_check_modules(DAEMON_LIBS REQUIRED IMPORTED_TARGET libbpf libelf liblzma libsystemd sqlite3)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(profd_daemon STATIC ${sources})
target_link_libraries(profd_daemon PUBLIC profd_proto PkgConfig::DAEMON_LIBS iberty Zydis)

add_executable(profd main.c)
target_link_libraries(profd profd_daemon)
foreach(part profiler/profiler.c store/store.c process/target.c ../proto/message.c)
  if(NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part})
    set_target_properties(profd PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endforeach()
