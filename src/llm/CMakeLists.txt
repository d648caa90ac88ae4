minnow_library(llm FOLDERS disk draft PUBLIC minnow_runtime minnow_text minnow_image)

# A stored state is exact only for the arithmetic that made it, so its key has a hash of the sources.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ../*.cpp ../*.h ../CMakeLists.txt)
list(APPEND sources ${PROJECT_SOURCE_DIR}/cmake/toolchain.cmake)
list(JOIN sources "\n" lines)
set(list_file ${CMAKE_CURRENT_BINARY_DIR}/sources.txt)
file(CONFIGURE OUTPUT ${list_file} CONTENT "${lines}\n" @ONLY)
set(digest_source ${CMAKE_CURRENT_BINARY_DIR}/source_digest.cpp)
add_custom_command(
  OUTPUT ${digest_source}
  COMMAND ${CMAKE_COMMAND} -DLIST=${list_file} -DOUTPUT=${digest_source}
          "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS}" -P
          ${CMAKE_CURRENT_SOURCE_DIR}/disk/source_digest.cmake
  DEPENDS ${sources} ${list_file} disk/source_digest.cmake
  VERBATIM)
target_sources(minnow_llm PRIVATE ${digest_source})
