minnow_library(cpu FOLDERS linear sequence plain PUBLIC minnow_backend minnow_kernels)
