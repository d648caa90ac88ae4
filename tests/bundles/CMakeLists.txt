minnow_test(bundles minnow_api)
