minnow_library(backend PUBLIC minnow_compile)
