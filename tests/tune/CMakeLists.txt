minnow_test(tune minnow_tune)
