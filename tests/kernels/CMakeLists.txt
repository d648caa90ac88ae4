minnow_test(kernels minnow_kernels)
