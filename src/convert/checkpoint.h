#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "convert/component.h"
#include "convert/families.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::convert {

/// The folder, given it or its config.json.
[[nodiscard]] std::filesystem::path checkpoint_folder(const std::filesystem::path& path);

/// Refuses, from its config.json or model_index.json alone, a model that cannot be converted.
void check_architecture(const std::filesystem::path& folder);

/// The checkpoint of a language model. Its tensors have their usual names, whatever the files say.
struct Checkpoint : Component {
  explicit Checkpoint(const std::filesystem::path& path);
  /// Takes it to be of the `known` family, if one is given, whatever its `model_type`.
  explicit Checkpoint(Component component, const Family* known = nullptr);

  /// Where config.json ties the embeddings but an output matrix is stored too, ties them if the two
  /// are equal, and otherwise warns that the stored one is used. It reads both.
  void tie_if_equal(const Monitor& monitor);

  /// Tells one model's weights from another's. An MTP head does not count.
  [[nodiscard]] uint64_t hash_model(const CancelToken* cancel) const;

  [[nodiscard]] std::shared_ptr<const Matrix> embeddings() const;
  /// The embeddings, if they are tied.
  [[nodiscard]] Projection output_projection() const;
  [[nodiscard]] bool has_tower() const { return !tower_prefix.empty(); }
  [[nodiscard]] bool has_head() const { return tensors.find("mtp.fc.weight") != nullptr; }

  [[nodiscard]] std::filesystem::path tokenizer_file() const { return folder / "tokenizer.json"; }
  /// Throws kBadModel if it has more tokens than the model.
  [[nodiscard]] text::Tokenizer load_tokenizer(const std::filesystem::path& file,
                                               const text::ExtraTokens& extra = {}) const;
  /// Its own, with the tokens that its other files add.
  [[nodiscard]] text::Tokenizer load_tokenizer() const;

  Config text_config;  // The decoder's part of `config`, which may be all of it.
  Family family;
  std::string trunk_prefix;  // What the names of the decoder's tensors start with.
  std::string tower_prefix;  // The same for the vision tower; empty if there is none.
  int64_t width;
  int64_t vocabulary;
  bool tied = false;
};

}  // namespace minnow::convert
