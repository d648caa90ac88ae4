minnow_library(runtime PUBLIC minnow_compile)
