add_executable(gguf_driver driver/main.cpp)
target_link_libraries(gguf_driver PRIVATE minnow_gguf)
