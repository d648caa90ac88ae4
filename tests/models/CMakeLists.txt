minnow_library(test_models PUBLIC minnow_convert PRIVATE minnow_mnn_schema)
target_include_directories(minnow_test_models PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(minnow_test_models PRIVATE -O0)

add_executable(make_tiny_model driver/make_tiny_model.cpp)
target_compile_options(make_tiny_model PRIVATE -O0)
target_link_libraries(make_tiny_model PRIVATE minnow_test_models)
