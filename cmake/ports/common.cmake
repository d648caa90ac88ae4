# What the ports' toolchain files share. MINNOW_PORT_PREFIX is the folder that scripts/package fills
# with a port's compilers and static libraries, and nothing is looked for outside it.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MINNOW_PORT_PREFIX)
if(NOT MINNOW_PORT_PREFIX)
  message(FATAL_ERROR "Build this port with `scripts/package ${MINNOW_PORT}`.")
endif()

set(CMAKE_C_COMPILER ${MINNOW_PORT_PREFIX}/bin/cc)
set(CMAKE_CXX_COMPILER ${MINNOW_PORT_PREFIX}/bin/c++)
set(CMAKE_AR ${MINNOW_PORT_PREFIX}/bin/ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${MINNOW_PORT_PREFIX}/bin/ranlib CACHE FILEPATH "")

set(CMAKE_FIND_ROOT_PATH ${MINNOW_PORT_PREFIX})
set(CMAKE_PREFIX_PATH ${MINNOW_PORT_PREFIX})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${MINNOW_PORT_PREFIX}/lib/pkgconfig)
unset(ENV{PKG_CONFIG_PATH})

# The page's scripts are the same on every system.
set(MINNOW_MARKED /usr/share/javascript/marked/marked.umd.min.js CACHE FILEPATH "")
set(MINNOW_KATEX /usr/share/javascript/katex/katex.min.js CACHE FILEPATH "")

set(MINNOW_VIPS OFF CACHE BOOL "")
set(MINNOW_LIBEDIT OFF CACHE BOOL "")
if(NOT MINNOW_PORT STREQUAL "windows")
  set(MINNOW_HASHES mbedtls CACHE STRING "")
endif()
