minnow_test(cli minnow_base)
set(cli ${PROJECT_SOURCE_DIR}/apps/cli)
target_sources(cli_test PRIVATE ${cli}/format.cpp ${cli}/progress.cpp)
target_include_directories(cli_test PRIVATE ${PROJECT_SOURCE_DIR}/apps)

# The line editor of the ports, which Linux's command does not have.
file(GLOB own_editor CONFIGURE_DEPENDS ${cli}/chat/own_editor/*.cpp)
add_executable(editor_driver editor_driver/main.cpp ${own_editor} ${cli}/chat/line_editor.cpp
  ${cli}/chat/line_source.cpp ${cli}/format.cpp ${cli}/interrupt.cpp)
target_compile_options(editor_driver PRIVATE -O0)
target_include_directories(editor_driver PRIVATE ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(editor_driver PRIVATE minnow_base PkgConfig::UTF8PROC)
