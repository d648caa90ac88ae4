# macOS 13 and later on Apple's processors, with zig's clang. Its linker signs the programs.

set(MINNOW_PORT macos)
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 22)
set(CMAKE_SYSTEM_PROCESSOR arm64)
include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

# There is no install_name_tool here, so a library is linked with its final name.
set(CMAKE_INSTALL_NAME_TOOL false CACHE FILEPATH "")
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)

# The system's iconv is linked by its name, and its description is there.
set(CMAKE_EXE_LINKER_FLAGS_INIT "\"-L${MINNOW_PORT_PREFIX}/lib\"")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
