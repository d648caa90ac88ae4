# libminnow: the whole engine behind include/minnow/minnow.h, exporting nothing else.
minnow_sources(sources)
add_library(minnow_shared SHARED ${sources})
target_include_directories(minnow_shared PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(minnow_shared PRIVATE minnow_engine)
set_target_properties(minnow_shared PROPERTIES OUTPUT_NAME minnow EXPORT_NAME minnow
  DEFINE_SYMBOL MINNOW_BUILDING_LIBRARY LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT APPLE AND NOT WIN32)
  target_link_options(minnow_shared PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

# A wheel holds no symbolic links, and bindings/python installs the library itself.
if(NOT SKBUILD)
  set_target_properties(minnow_shared PROPERTIES VERSION 1.${PROJECT_VERSION_MINOR}.0 SOVERSION 1)
  include(${PROJECT_SOURCE_DIR}/cmake/install.cmake)
endif()
