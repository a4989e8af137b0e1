# What `cmake --install` copies, and the Debian package that `cpack` makes of it.
include(GNUInstallDirs)
set(GTRAIN_INSTALL_LUADIR ${CMAKE_INSTALL_LIBDIR}/lua/5.4 CACHE STRING "Where the Lua module is installed")

# Every install ends by writing this file, and one left by `sudo cmake --install` would fail the user's next.
install(CODE "file(REMOVE \"${PROJECT_BINARY_DIR}/install_manifest.txt\")")

# Libraries that were found outside the system's folders are still found after the install.
set_target_properties(gtrain gtrain_library gtrain_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS gtrain gtrain_library)
install(TARGETS gtrain_module DESTINATION ${GTRAIN_INSTALL_LUADIR})
install(FILES src/gtrain.h TYPE INCLUDE)

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(scripts/packaging/gtrain.pc.in gtrain.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gtrain.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/gtrain.1
  COMMAND gtrain --help | $<TARGET_FILE:gtrain> -E scripts/packaging/man_page.lua ${PROJECT_BINARY_DIR}/gtrain.1
  DEPENDS gtrain scripts/packaging/man_page.lua docs/command-line.md
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  VERBATIM)
add_custom_target(gtrain_man_page ALL DEPENDS ${PROJECT_BINARY_DIR}/gtrain.1)
install(FILES ${PROJECT_BINARY_DIR}/gtrain.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
file(GLOB examples CONFIGURE_DEPENDS scripts/*.lua scripts/*.c)
list(FILTER examples EXCLUDE REGEX "/reference\\.lua$")
install(FILES ${examples} scripts/README.md DESTINATION ${CMAKE_INSTALL_DATADIR}/gtrain/scripts)
install(DIRECTORY scripts/lib DESTINATION ${CMAKE_INSTALL_DATADIR}/gtrain/scripts)
# For editors, which read the annotations. gtrain runs its embedded copy.
install(DIRECTORY lua DESTINATION ${CMAKE_INSTALL_DATADIR}/gtrain)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "gtrain maintainers")
set(CPACK_PACKAGE_DESCRIPTION "A Lua 5.4 interpreter with a training runtime for CPUs and GPUs built in,
the same runtime as a Lua module, and a C library that runs saved models.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Written here because CPack's own versions of the two warn about the Lua module, which has no soname.
file(WRITE ${PROJECT_BINARY_DIR}/debian/triggers "activate-noawait ldconfig\n")
file(WRITE ${PROJECT_BINARY_DIR}/debian/shlibs "libgtrain 0 gtrain (>= ${PROJECT_VERSION})\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/debian/triggers ${PROJECT_BINARY_DIR}/debian/shlibs)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libopenblas0-serial | libopenblas0 | liblapack3")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "dataset-fashion-mnist, libopenblas0-serial | libopenblas0")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "graphviz, liblua5.4-dev, lua5.4, ocl-icd-libopencl1, openmpi-bin")
include(CPack)
