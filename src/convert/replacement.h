#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/monitor.h"

// What becomes of the model that an output folder holds already. A converted bundle has a record of
// hashes: of the weights that it came from, of its graphs, and of each setting as it was written.
// They tell the same model from another, and the user's edits from the converter's own values.

namespace minnow::convert {

inline constexpr const char* kRecordFile = "conversion.json";

/// What a conversion writes.
struct Product {
  enum class Kind : uint8_t { kChatBundle, kHead, kImageBundle, kImageParts };

  Kind kind = Kind::kChatBundle;
  uint64_t weights = 0;  // A hash of the source's tensors, less any MTP head.
  int64_t width = 0;     // Of a language model.
};

class Replacement {
 public:
  /// Throws kInvalidArgument if `out` holds a checkpoint or, without `force`, files that the
  /// product would replace or be mixed with and that are not known to be the same model's.
  Replacement(const std::filesystem::path& out, const Product& product, bool force);

  /// Adds the record to the finished files in `staging`. The same model's edited settings are
  /// carried into them; others are copied to beside the folder, with a warning. Returns the names
  /// of the files that must leave the folder.
  [[nodiscard]] std::vector<std::string> prepare(const std::filesystem::path& staging,
                                                 const Monitor& monitor) const;

 private:
  std::filesystem::path out_;
  Product product_;
  bool force_;
};

/// Whether the folder has a record, and no setting but those that it lists.
[[nodiscard]] bool has_converted_settings(const std::filesystem::path& folder);

}  // namespace minnow::convert
