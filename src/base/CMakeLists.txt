pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET GLOBAL libsodium)
minnow_library(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE PkgConfig::SODIUM)
target_compile_definitions(minnow_base PRIVATE MINNOW_VERSION="${PROJECT_VERSION}")
