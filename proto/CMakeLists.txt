pkg_check_modules(PROTO_LIBS REQUIRED IMPORTED_TARGET glib-2.0 jansson libprotobuf-c zlib)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(profd_proto STATIC ${sources})
target_link_libraries(profd_proto PUBLIC PkgConfig::PROTO_LIBS m)
