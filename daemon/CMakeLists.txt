pkg_check_modules(DAEMON_LIBS REQUIRED IMPORTED_TARGET libbpf libdw libelf liblzma libsystemd libzstd sqlite3)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(profd_daemon STATIC ${sources})
add_dependencies(profd_daemon profd_bpf)
target_link_libraries(profd_daemon PUBLIC profd_proto PkgConfig::DAEMON_LIBS iberty Zydis)

add_executable(profd main.c)
target_link_libraries(profd profd_daemon)
