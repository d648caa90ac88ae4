minnow_library(test_support PUBLIC minnow_base GTest::gtest GTest::gmock)
target_include_directories(minnow_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
