pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(profd_under_test STATIC ${support})
target_link_libraries(profd_under_test PUBLIC profd_daemon profd_cli PkgConfig::CMOCKA dw)
target_compile_definitions(profd_under_test PUBLIC TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

# A test program that has skipped anything, and failed nothing, exits with this.
set(skip_status 77)
target_compile_definitions(profd_under_test PUBLIC SKIP_STATUS=${skip_status})

file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} profd_under_test)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 180 SKIP_RETURN_CODE ${skip_status})
endforeach()

# Without libFuzzer, a fuzz target is a test that replays its corpus.
file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source ${fuzz_targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} profd_under_test)
  if(PROFD_FUZZ)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    string(REPLACE "fuzz_" "" corpus ${name})
    target_sources(${name} PRIVATE fuzz/replay.c)
    add_test(NAME ${name} COMMAND ${name} ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/corpus/${corpus})
    set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 180)
  endif()
endforeach()

# One test for each file, so that `ctest -j` runs files side by side. Tests marked `matrix` run apart.
set(PROFD_PYTHON /usr/bin/python3 CACHE FILEPATH "The Python that has pytest")
function(add_system_test name source label)
  add_test(NAME ${label}_${name}
    COMMAND ${PROFD_PYTHON} -B -m pytest -q -ra -p no:cacheprovider ${ARGN} ${source})
  set_tests_properties(${label}_${name} PROPERTIES LABELS ${label} TIMEOUT 900 SKIP_RETURN_CODE ${skip_status}
    ENVIRONMENT "PROFD_BIN=${PROJECT_BINARY_DIR}/bin;PROFD_SKIP_STATUS=${skip_status}")
endfunction()

file(GLOB system_tests CONFIGURE_DEPENDS system/test_*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${system_tests})
foreach(source ${system_tests})
  get_filename_component(name ${source} NAME_WE)
  string(REGEX REPLACE "^test_" "" name ${name})
  # A wrong guess loses no test: a file is either run whole or on both sides, and a run of nothing fails.
  file(READ ${source} text)
  if(text MATCHES "\npytestmark = pytest.mark.matrix")
    add_system_test(${name} ${source} matrix)
  elseif(text MATCHES "mark.matrix|in_matrix|node_builds|EVERY_NODE")
    add_system_test(${name} ${source} system -m "not matrix")
    add_system_test(${name} ${source} matrix -m matrix)
  else()
    add_system_test(${name} ${source} system)
  endif()
endforeach()

# It compares samples with CPU time, to which other tests' daemons add an error of a percent or two.
set_tests_properties(system_processes PROPERTIES RUN_SERIAL ON)

# Programs that system tests run.
file(GLOB tools CONFIGURE_DEPENDS tools/*.c)
foreach(source ${tools})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} profd_daemon)
endforeach()

add_executable(store_week bench/store_week.c bench/store_host.c bench/store_replay.c bench/store_stacks.c)
target_link_libraries(store_week profd_under_test)
