pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)
find_package(CLI11 CONFIG REQUIRED)

minnow_sources(sources chat commands render)
add_executable(minnow ${sources})
target_include_directories(minnow PRIVATE ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(minnow PRIVATE minnow_engine minnow_server CLI11::CLI11 PkgConfig::LIBEDIT)
target_link_libraries(minnow PRIVATE PkgConfig::UTF8PROC)
