file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(profd_cli STATIC ${sources})
target_link_libraries(profd_cli PUBLIC profd_proto)
include(page/page.cmake)
include(live/live.cmake)

add_executable(profctl main.c)
target_link_libraries(profctl profd_cli)
