# os/ declares what the system supplies, and each of its folders supplies that for some systems.
if(WIN32)
  set(system_folders os/windows)
elseif(APPLE)
  set(system_folders os/posix os/macos)
else()
  set(system_folders os/posix os/linux)
endif()

pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET GLOBAL libsodium)
minnow_library(base FOLDERS ${system_folders}
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE PkgConfig::SODIUM ${CMAKE_DL_LIBS})
target_compile_definitions(minnow_base PRIVATE MINNOW_VERSION="${PROJECT_VERSION}")

if(WIN32)
  target_compile_definitions(minnow_base PUBLIC _WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN NOMINMAX)
  target_link_libraries(minnow_base PRIVATE advapi32 bcrypt shell32 ws2_32)
  # Every thread's stack, which the limits on nested input count on.
  target_link_options(minnow_base INTERFACE LINKER:--stack,8388608)
  # os/windows/utf8_paths.cpp says why. It needs libstdc++ to be linked statically.
  target_link_options(minnow_base INTERFACE LINKER:--wrap=mbrtowc,--undefined=__wrap_mbrtowc)
elseif(APPLE)
  target_link_libraries(minnow_base PRIVATE iconv)
endif()
