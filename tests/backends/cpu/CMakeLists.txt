minnow_test(cpu minnow_test_execute)
