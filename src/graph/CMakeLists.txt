minnow_library(graph PUBLIC minnow_base)
