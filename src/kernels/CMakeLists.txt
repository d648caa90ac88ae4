# A file named `*_<isa>.cpp` is compiled for that instruction set. Such a file must keep its helpers
# in an anonymous namespace and call no inline function of another header: the linker could pick its
# copy for callers on any CPU.
set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx_vnni ${flags_avx2} -mavxvnni)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(flags_avx512_vnni ${flags_avx512} -mavx512vnni)

set(folders portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND folders x86)
endif()
set(MINNOW_JOIN_SOURCES OFF)
minnow_library(kernels FOLDERS ${folders} PUBLIC minnow_base)
target_compile_options(minnow_kernels PRIVATE $<$<CONFIG:Release>:-O3>)

foreach(isa avx2 avx_vnni avx512 avx512_vnni)
  file(GLOB sources CONFIGURE_DEPENDS */*_${isa}.cpp)
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${flags_${isa}}")
endforeach()
