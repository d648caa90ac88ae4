add_executable(tokenizer_driver main.cpp)
target_compile_options(tokenizer_driver PRIVATE -O0)
target_link_libraries(tokenizer_driver PRIVATE minnow_text)
