minnow_test(sequence minnow_cpu)
