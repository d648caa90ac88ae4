minnow_library(cpu FOLDERS linear sequence plain PUBLIC minnow_runtime minnow_kernels)
