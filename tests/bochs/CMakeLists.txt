# The kernels' tests as a static program, which run_bare.py runs on a processor that the host lacks.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

# Debian has no static fmt, so its headers' functions are compiled here.
file(CONFIGURE OUTPUT fmt.cpp CONTENT "#include <fmt/format.h>\n")
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp PROPERTIES
  COMPILE_OPTIONS "-O0;-DFMT_HEADER_ONLY;-fkeep-inline-functions;-ffunction-sections")

set(tests ${PROJECT_SOURCE_DIR}/tests/kernels)
file(GLOB sources CONFIGURE_DEPENDS ${tests}/*_test.cpp)
add_executable(bare_kernels_test EXCLUDE_FROM_ALL ${sources} ${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp
  $<FILTER:$<TARGET_OBJECTS:kernels_test>,EXCLUDE,_test\\.cpp>)
# Every instruction is emulated, so these copies of the tests are worth optimising.
target_compile_options(bare_kernels_test PRIVATE -O1)
set_target_properties(bare_kernels_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(bare_kernels_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(bare_kernels_test PRIVATE -static -no-pie LINKER:--gc-sections)
# The archives are named as files, to leave out the shared libraries that their targets bring.
target_link_libraries(bare_kernels_test PRIVATE
  $<TARGET_FILE:minnow_kernels> $<TARGET_FILE:minnow_base> sodium GTest::gtest_main)
add_dependencies(bare_kernels_test minnow_kernels)
