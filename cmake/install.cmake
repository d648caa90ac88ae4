# Installs libminnow with its headers, for find_package(minnow) and for pkg-config.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/minnow)
install(TARGETS minnow_shared EXPORT minnow)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/minnow TYPE INCLUDE)
install(EXPORT minnow NAMESPACE minnow:: FILE minnow-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(minnow-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/minnow-config-version.cmake DESTINATION ${package_dir})

# Paths relative to the file itself, so that the installed tree can be moved.
file(RELATIVE_PATH to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT minnow.pc @ONLY CONTENT [[
Name: minnow
Description: Runs MNN model bundles on this device
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@to_includes@
Libs: -L${pcfiledir}/.. -lminnow
]])
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/minnow.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
