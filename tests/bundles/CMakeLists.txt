minnow_test(bundles minnow_engine)
