minnow_library(compile PUBLIC minnow_graph)
