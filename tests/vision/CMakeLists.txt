minnow_test(vision minnow_engine minnow_load minnow_vision minnow_test_execute minnow_test_models)

add_executable(vision_driver driver/main.cpp)
target_compile_options(vision_driver PRIVATE -O0)
target_link_libraries(vision_driver PRIVATE minnow_load minnow_vision minnow_cpu)
