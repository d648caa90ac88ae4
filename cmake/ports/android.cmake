# A static command for Android's kernel on arm64, with zig's clang and musl. A static glibc makes
# system calls for which Android kills an app.

set(MINNOW_PORT android)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)
