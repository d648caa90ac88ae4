minnow_test(llm minnow_llm minnow_cpu minnow_mnn_schema minnow_test_models)
minnow_add_folders(.)
