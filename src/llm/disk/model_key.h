#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "llm/disk/state_folder.h"
#include "llm/model.h"

namespace minnow::llm {

/// A hash of the library's sources and compiler, which source_digest.cmake writes. Any change to
/// them may change the arithmetic.
[[nodiscard]] std::string_view source_digest();

/// Stands for all but the rows that determines a model's states: the contents of its files, its
/// repairs and settings, the device and the build. Any thread may use it.
class ModelKey {
 public:
  /// Opens the files, so that it can later hash just those that the model was loaded from.
  explicit ModelKey(const Model& model);

  /// The first call reads each large file that `folder` has no digest of, and leaves one there.
  [[nodiscard]] StateKey get(const StateFolder& folder, const StateListing& listing,
                             const CancelToken* cancel);

 private:
  std::string facts_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const MappedFile>> files_;  // Until the key is known.
  std::optional<StateKey> key_;
};

}  // namespace minnow::llm
