minnow_library(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(minnow_base PRIVATE MINNOW_VERSION="${PROJECT_VERSION}")
