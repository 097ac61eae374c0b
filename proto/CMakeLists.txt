pkg_check_modules(PROTO_LIBS REQUIRED IMPORTED_TARGET glib-2.0 jansson libprotobuf-c zlib)
find_program(PROTOC_C protoc-c REQUIRED)

set(schema ${CMAKE_CURRENT_BINARY_DIR}/pprof.pb-c)
add_custom_command(OUTPUT ${schema}.c ${schema}.h DEPENDS pprof.proto
  COMMAND ${PROTOC_C} -I${CMAKE_CURRENT_SOURCE_DIR} --c_out=${CMAKE_CURRENT_BINARY_DIR} pprof.proto)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(profd_proto STATIC ${sources} ${schema}.c)
target_link_libraries(profd_proto PUBLIC PkgConfig::PROTO_LIBS m)
