minnow_test(graph minnow_graph)
