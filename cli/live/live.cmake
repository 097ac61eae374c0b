pkg_check_modules(NCURSESW REQUIRED IMPORTED_TARGET ncursesw)
target_link_libraries(profd_cli PUBLIC PkgConfig::NCURSESW)
