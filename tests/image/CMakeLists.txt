minnow_test(image minnow_image)
if(MINNOW_CODECS)
  add_executable(image_driver driver/main.cpp)
  target_link_libraries(image_driver PRIVATE minnow_codecs)

  # As in a port. The linker prefers this file's functions to those in the library.
  add_executable(image_driver_without_vips
    driver/main.cpp ${PROJECT_SOURCE_DIR}/src/image/codecs/no_vips/no_vips.cpp)
  target_link_libraries(image_driver_without_vips PRIVATE minnow_codecs)
  add_dependencies(image_driver image_driver_without_vips)
endif()
