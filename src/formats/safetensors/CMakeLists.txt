minnow_library(safetensors PUBLIC minnow_graph)
