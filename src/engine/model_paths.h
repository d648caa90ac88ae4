#pragma once

#include <filesystem>
#include <string>

namespace minnow::engine {

/// Throws kNotFound for a hub name that is not cached, if its owner is a folder here.
void refuse_mistyped_path(const std::string& model);

/// Throws, saying what is there, if `path` exists but is a model in another format, an adapter, an
/// archive, or one file of a model. Whatever it cannot name passes, to be refused when opened.
void refuse_other_formats(const std::filesystem::path& path);

}  // namespace minnow::engine
