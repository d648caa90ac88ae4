minnow_test(engine minnow_base)
