add_executable(minnow-kernels kernels.cpp)
target_link_libraries(minnow-kernels PRIVATE minnow_cpu)

add_executable(minnow-attention attention.cpp)
target_link_libraries(minnow-attention PRIVATE minnow_cpu)

add_executable(minnow-image image.cpp)
target_link_libraries(minnow-image PRIVATE minnow_cpu minnow_diffusion)

add_executable(minnow-random-weights random_weights.cpp)
target_link_libraries(minnow-random-weights PRIVATE minnow_convert minnow_mnn)

add_executable(minnow-grammar grammar.cpp)
target_link_libraries(minnow-grammar PRIVATE minnow_text)

add_executable(minnow-machine machine.cpp)
target_link_libraries(minnow-machine PRIVATE minnow_cpu)

# machine_loops.cpp is compiled once for each instruction set, with the flags of its kernels.
function(minnow_machine_loops isa symbol)
  get_directory_property(flags DIRECTORY ${PROJECT_SOURCE_DIR}/src/kernels DEFINITION flags_${isa})
  add_library(machine_loops_${isa} OBJECT machine_loops.cpp)
  target_compile_options(machine_loops_${isa} PRIVATE ${flags})
  target_compile_definitions(machine_loops_${isa} PRIVATE MINNOW_LOOPS=${symbol})
  target_link_libraries(machine_loops_${isa} PRIVATE minnow_base)
  target_link_libraries(minnow-machine PRIVATE machine_loops_${isa})
endfunction()

minnow_machine_loops(portable kLoopsPortable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  minnow_machine_loops(avx2 kLoopsAvx2)
  minnow_machine_loops(avx_vnni kLoopsAvxVnni)
  minnow_machine_loops(avx512 kLoopsAvx512)
  minnow_machine_loops(avx512_vnni kLoopsAvx512Vnni)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # At a fixed address, so that a trace can be matched with the disassembly.
  add_executable(minnow-arm-loops arm_loops.cpp)
  target_link_libraries(minnow-arm-loops PRIVATE minnow_kernels)
  target_link_options(minnow-arm-loops PRIVATE -no-pie)
endif()
