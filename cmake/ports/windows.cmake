# Windows on x86-64, with Debian's mingw-w64 g++. Its runtime is linked in, so no DLL goes with it.

set(MINNOW_PORT windows)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
# A joined folder has more sections than the ordinary object format can number.
set(CMAKE_CXX_FLAGS_INIT "-Wa,-mbig-obj")
# GNU's linker takes minutes over unoptimised objects.
set(CMAKE_EXE_LINKER_FLAGS_INIT
  "-static -s -fno-use-linker-plugin \"-B${MINNOW_PORT_PREFIX}/bin\"")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
