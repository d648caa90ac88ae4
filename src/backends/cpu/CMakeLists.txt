minnow_library(cpu FOLDERS linear experts sequence plain PUBLIC minnow_runtime minnow_kernels)
