#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace minnow::diffusion {

constexpr int64_t kMaxResumeBytes = int64_t{1} << 31;

/// How far a job of one or more pictures has come.
///
/// Its file is the line "minnow-resume 1", a line of JSON with every member but the last, the
/// latents as little-endian floats, and eight bytes that are the hash_bytes() of all before them.
struct ResumePoint {
  /// All that determines the pictures, under any names. A feature adds its own only when it is in
  /// use, so that files from before it still match, and a program that lacks it refuses the file.
  std::map<std::string, std::string> settings;
  int pictures_done = 0;
  int steps_done = 0;  // Of the next picture.
  /// After the latest step; or after each step so far, if the job wants them all.
  std::vector<float> latents;

  /// Replaces the file atomically. It holds the prompt, so only its owner may read it.
  void save(const std::filesystem::path& path) const;
  /// Throws, naming the file, if it is damaged, of a later version or of another kind.
  [[nodiscard]] static ResumePoint load(const std::filesystem::path& path);

  /// Throws kInvalidArgument, naming a difference, unless `wanted` are its settings.
  void require_settings(const std::map<std::string, std::string>& wanted) const;
};

}  // namespace minnow::diffusion
