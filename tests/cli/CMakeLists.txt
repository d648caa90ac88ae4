minnow_test(cli minnow_base)
set(cli ${PROJECT_SOURCE_DIR}/apps/cli)
target_sources(cli_test PRIVATE ${cli}/format.cpp ${cli}/progress.cpp)
target_include_directories(cli_test PRIVATE ${PROJECT_SOURCE_DIR}/apps)
