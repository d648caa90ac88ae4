#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace minnow::engine {
class Engine;
}  // namespace minnow::engine

namespace minnow::server {

/// Keeps this machine's paths out of what clients are told.
class PathHider {
 public:
  explicit PathHider(engine::Engine& pool);

  /// Each absolute path, and each path of a model however it was given, is cut to its last name.
  [[nodiscard]] std::string without_paths(std::string_view message) const;

 private:
  /// The length of the path that starts `text`, or 0.
  [[nodiscard]] size_t path_length(std::string_view text) const;

  // Only by these can a path be known that is relative, or holds spaces. The longest is first.
  std::vector<std::string> folders_;
};

}  // namespace minnow::server
