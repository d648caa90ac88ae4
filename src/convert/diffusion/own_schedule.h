#pragma once

#include <filesystem>
#include <string>

namespace minnow::convert {

/// The text of the bundle's diffusion::kScheduleFile for the transformer in that folder, or empty
/// if it has the base model's schedule. Its own folder's settings come before its pipeline's.
/// Throws, naming the file and the key, for noise levels that a bundle cannot reproduce.
[[nodiscard]] std::string own_schedule(const std::filesystem::path& transformer);

}  // namespace minnow::convert
