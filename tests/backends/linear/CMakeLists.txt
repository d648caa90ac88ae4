minnow_test(linear minnow_cpu)
