minnow_library(gguf PUBLIC minnow_graph)
