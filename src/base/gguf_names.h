#pragma once

#include <optional>
#include <string>
#include <string_view>

// What the names of GGUF files tell, on a disk or in a hub's listing.

namespace minnow {

[[nodiscard]] bool has_gguf_ending(std::string_view name);

/// Whether it is a GGUF file of a model, and not of a vision tower or of a quantiser's statistics.
[[nodiscard]] bool names_gguf_model(std::string_view path);

/// The name without its ending, and without the numbers of a split model.
[[nodiscard]] std::string gguf_model_name(std::string_view name);

/// One file of a split model, such as model-00002-of-00003.gguf.
struct SplitName {
  /// Empty if `path` is not of that form.
  [[nodiscard]] static std::optional<SplitName> of(std::string_view path);

  std::string stem;  // All before the numbers, with any folders.
  int number = 0;    // From 1.
  int count = 0;

  [[nodiscard]] std::string path_of(int part) const;
};

}  // namespace minnow
