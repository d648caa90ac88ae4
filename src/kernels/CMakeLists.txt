# A file named `*_<isa>.cpp` is compiled for that instruction set. Such a file must keep its helpers
# in an anonymous namespace and call no inline function of another header: the linker could pick its
# copy for callers on any CPU.
set(flags_avx2 -mavx2 -mfma -mf16c)
if(WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # There g++ aligns the stack to 16 bytes, yet may spill a wider register with an aligned move.
  list(APPEND flags_avx2 -Wa,-muse-unaligned-vector-move)
endif()
set(flags_avx_vnni ${flags_avx2} -mavxvnni)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(flags_avx512_vnni ${flags_avx512} -mavx512vnni)
# Macros name the level, since a compiler's default may already include the next one. The
# scheduling that g++ does before it allocates registers makes the tiles spill.
set(flags_neon -DMINNOW_NEON $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set(flags_dotprod ${flags_neon} -DMINNOW_DOTPROD -march=armv8.2-a+dotprod)
set(flags_i8mm ${flags_neon} -DMINNOW_DOTPROD -DMINNOW_I8MM -march=armv8.2-a+dotprod+i8mm)

set(folders portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND folders x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND folders arm)
endif()
set(MINNOW_JOIN_SOURCES OFF)
minnow_library(kernels FOLDERS ${folders} PUBLIC minnow_base)
target_compile_options(minnow_kernels PRIVATE $<$<OR:$<CONFIG:Release>,$<BOOL:${CMAKE_CROSSCOMPILING}>>:-O3>)

foreach(isa avx2 avx_vnni avx512 avx512_vnni neon dotprod i8mm)
  file(GLOB sources CONFIGURE_DEPENDS */*_${isa}.cpp)
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${flags_${isa}}")
endforeach()
