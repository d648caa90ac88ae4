minnow_test(mnn minnow_mnn minnow_mnn_schema)

add_executable(graph_driver driver/main.cpp)
target_link_libraries(graph_driver PRIVATE minnow_mnn minnow_cpu)
