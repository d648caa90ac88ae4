# Each file may have flags of its own.
set(MINNOW_JOIN_SOURCES OFF)
minnow_test(kernels minnow_kernels)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  get_directory_property(flags DIRECTORY ${PROJECT_SOURCE_DIR}/src/kernels DEFINITION flags_avx_vnni)
  set_source_files_properties(matmul_stand_in.cpp PROPERTIES COMPILE_OPTIONS "${flags};-O2")
endif()
