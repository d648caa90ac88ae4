find_package(CLI11 CONFIG REQUIRED)

include(CMakeDependentOption)
cmake_dependent_option(MINNOW_LIBEDIT "Edit the chat's lines with libedit" ON "NOT WIN32" OFF)
if(MINNOW_LIBEDIT)
  pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)
  set(editor_folder chat/libedit)
  set(editor_library PkgConfig::LIBEDIT)
else()
  set(editor_folder chat/own_editor)
endif()

minnow_sources(sources chat ${editor_folder} commands render)
add_executable(minnow ${sources})
target_include_directories(minnow PRIVATE ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(minnow PRIVATE minnow_engine minnow_server CLI11::CLI11 PkgConfig::UTF8PROC
  ${editor_library})

if(WIN32)
  enable_language(RC)
  target_sources(minnow PRIVATE windows/minnow.rc)
  set_source_files_properties(windows/minnow.rc PROPERTIES
    OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/windows/minnow.manifest)
endif()
