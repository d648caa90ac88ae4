minnow_test(base minnow_base)
