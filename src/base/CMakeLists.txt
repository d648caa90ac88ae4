minnow_library(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
set_source_files_properties(environment.cpp PROPERTIES
  COMPILE_DEFINITIONS MINNOW_VERSION="${PROJECT_VERSION}")
