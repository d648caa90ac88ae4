minnow_test(draft minnow_load minnow_cpu minnow_test_models)
target_sources(draft_test PRIVATE ../harness.cpp)
