minnow_test(capi minnow_shared minnow_test_models)

add_executable(library_driver driver/library_driver.cpp)
target_compile_options(library_driver PRIVATE -O0)
target_link_libraries(library_driver PRIVATE minnow_shared minnow_base)
