add_executable(grammar_driver main.cpp)
target_compile_options(grammar_driver PRIVATE -O0)
target_link_libraries(grammar_driver PRIVATE minnow_text)
