#pragma once

#include <filesystem>
#include <memory>

#include "load/source.h"

namespace minnow::load {

/// A safetensors checkpoint with its weights as they are stored, for scoring text. Its tower, its
/// MTP head and its sampling defaults are left out.
[[nodiscard]] std::shared_ptr<const Source> open_checkpoint(const std::filesystem::path& path,
                                                            const Monitor& monitor = {});

/// What has been made of a checkpoint so that it runs, and starts, quickly.
struct QuantisedFiles {
  std::filesystem::path tensors;    // A TensorFile with all that the graphs take.
  std::filesystem::path tokenizer;  // In binary, with the stop ids that the other files name.
};

/// The whole model. The checkpoint gives its description and settings, but none of its weights.
[[nodiscard]] std::shared_ptr<const Source> open_quantised(const std::filesystem::path& path,
                                                           QuantisedFiles files);

}  // namespace minnow::load
