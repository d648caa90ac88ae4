if(NOT MINNOW_FUZZ)
  return()
endif()

# The libraries that read input. Programs without libFuzzer ignore the counters, so the unit tests
# use the same objects.
set(counters -fsanitize=fuzzer-no-link
             -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/uncounted.txt)
foreach(name base compile cpu diffusion engine gguf graph load mnn safetensors server text tune)
  target_compile_options(minnow_${name} PRIVATE ${counters})
endforeach()
# The build is unoptimised, which halves its time, but for the kernels, where the tests spend theirs.
# Those would take minutes to compile if unrolled, or with UBSan's checks on each pointer.
target_compile_options(minnow_kernels PRIVATE -O1 -Wno-pass-failed
  -fno-sanitize=alignment,array-bounds,null,object-size,pointer-overflow
  "SHELL:-mllvm -pragma-unroll-threshold=0" "SHELL:-mllvm -pragma-unroll-full-max-iterations=0")

minnow_sources(sources)
set(chat_file ${PROJECT_SOURCE_DIR}/apps/cli/chat/chat_file.cpp)
set_source_files_properties(${chat_file} PROPERTIES COMPILE_OPTIONS "${counters}")
add_executable(fuzz_parsers ${sources} ${chat_file})
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz_parsers PRIVATE minnow_cpu minnow_gguf minnow_load minnow_safetensors minnow_server
  minnow_test_models minnow_test_support)

# Unoptimised, a schema that is refused in half a second would take so long as to pass for a hang.
set_property(SOURCE ${PROJECT_BINARY_DIR}/src/text/grammar/joined.cpp TARGET_DIRECTORY minnow_text
             APPEND PROPERTY COMPILE_OPTIONS -O1)
