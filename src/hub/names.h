#pragma once

#include <optional>
#include <string>
#include <string_view>

// Names become paths in the cache, so each is checked before use, whoever supplied it.

namespace minnow::hub {

struct ModelName {
  std::string repository;  // owner/name
  std::optional<std::string> revision;
  std::string quant;  // Picks among GGUF files; empty if there is none, or if it is "latest".

  [[nodiscard]] std::string revision_or_main() const { return revision.value_or("main"); }
  /// owner/name:QUANT@revision, with the parts that it has.
  [[nodiscard]] std::string text() const;
};

/// Throws kInvalidArgument.
[[nodiscard]] ModelName parse_name(std::string_view text);

/// Whether joining `path` to a folder always gives something inside that folder.
[[nodiscard]] bool is_inner_path(std::string_view path);

[[nodiscard]] bool is_sha1(std::string_view text);
[[nodiscard]] bool is_sha256(std::string_view text);

}  // namespace minnow::hub
