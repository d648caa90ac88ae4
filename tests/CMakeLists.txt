find_package(GTest CONFIG REQUIRED)

# The GoogleTest programs, without the drivers that only the Python tests need.
add_custom_target(unit_tests)

minnow_add_folders(.)
minnow_add_folders(formats)
minnow_add_folders(backends)
