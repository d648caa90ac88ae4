#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "convert/config.h"
#include "convert/families.h"
#include "formats/safetensors/tensor_set.h"
#include "graph/ops.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::convert {

/// The folder, given it or its config.json.
[[nodiscard]] std::filesystem::path checkpoint_folder(const std::filesystem::path& path);

/// A Hugging Face checkpoint of a known family. Opening it reads no weight.
struct Checkpoint {
  explicit Checkpoint(const std::filesystem::path& path);

  /// `name` + ".weight", of the given shape, with `name` + ".bias" if there is one.
  [[nodiscard]] Projection projection(const std::string& name,
                                      const std::vector<int64_t>& shape) const;
  /// Throws kBadModel if one is not finite.
  [[nodiscard]] std::vector<float> floats(const std::string& name,
                                          const std::vector<int64_t>& shape) const;

  [[nodiscard]] std::shared_ptr<const Matrix> embeddings() const;
  /// The embeddings, if they are tied.
  [[nodiscard]] Projection output_projection() const;
  [[nodiscard]] bool has_tower() const { return !tower_prefix.empty(); }
  [[nodiscard]] bool has_head() const { return tensors.find("mtp.fc.weight") != nullptr; }

  [[nodiscard]] std::filesystem::path tokenizer_file() const { return folder / "tokenizer.json"; }
  /// Throws kBadModel if it has more tokens than the model.
  [[nodiscard]] text::Tokenizer load_tokenizer() const;

  std::filesystem::path folder;
  Config config;
  Config text_config;  // The decoder's part of `config`, which may be all of it.
  Family family;
  safetensors::TensorSet tensors;
  std::string trunk_prefix;  // What the names of the decoder's tensors start with.
  std::string tower_prefix;  // The same for the vision tower; empty if there is none.
  int64_t width;
  int64_t vocabulary;
  bool tied;
};

}  // namespace minnow::convert
