#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "load/checkpoint/component.h"
#include "load/checkpoint/families.h"
#include "load/checkpoint/tensor_source.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::load {

/// The folder, given it or its config.json.
[[nodiscard]] std::filesystem::path checkpoint_folder(const std::filesystem::path& path);

/// Whether `path` is a folder with a config.json and safetensors weights but no bundle, or the
/// config.json of one.
[[nodiscard]] bool is_checkpoint(const std::filesystem::path& path);

/// All the files that make the model in `folder` what it is, and those that would if they existed.
/// Trainers and benchmarks write others beside them.
[[nodiscard]] std::vector<std::filesystem::path> checkpoint_files(
    const std::filesystem::path& folder);

/// The folder's config.json. Refuses a bundle, and a model of no known family.
[[nodiscard]] Config read_main_config(const std::filesystem::path& folder);

/// The checkpoint of a language model. Its tensors have their usual names, whatever the files say.
/// One thread at a time may use it.
struct Checkpoint final : Component, TensorSource {
  explicit Checkpoint(const std::filesystem::path& path);
  /// Takes it to be of the `known` family, if one is given, whatever its `model_type`.
  explicit Checkpoint(Component component, const Family* known = nullptr);

  /// Where config.json ties the embeddings but an output matrix is stored too, ties them if the two
  /// are equal, and otherwise warns that the stored one is used. It reads both.
  void tie_if_equal(const Monitor& monitor);

  /// Its family's reading of `text_config`, made on first use: a model that cannot be built may
  /// still lend its tokenizer. Throws, naming the key, for a setting that cannot be honoured.
  [[nodiscard]] const DecoderSpec& spec() const;

  [[nodiscard]] Projection projection(const std::string& name,
                                      const std::vector<int64_t>& shape) const override;
  [[nodiscard]] std::vector<float> floats(const std::string& name,
                                          const std::vector<int64_t>& shape) const override;
  [[nodiscard]] std::shared_ptr<const Matrix> embeddings() const override;
  [[nodiscard]] Projection output_projection() const override;

  /// The output matrix of an MTP head that drafts `tokens`: their rows of the trunk's.
  [[nodiscard]] Projection head_projection(std::span<const text::TokenId> tokens) const;

  [[nodiscard]] bool has_tower() const { return family.tower && config.has("vision_config"); }
  [[nodiscard]] bool has_head() const { return tensors.find("mtp.fc.weight") != nullptr; }

  [[nodiscard]] std::filesystem::path tokenizer_file() const { return folder / "tokenizer.json"; }
  /// Throws kBadModel if it has more tokens than the model, placeholders for pictures aside.
  [[nodiscard]] text::Tokenizer load_tokenizer(const std::filesystem::path& file,
                                               const text::ExtraTokens& extra = {}) const;
  /// Its own, with the tokens that its other files add.
  [[nodiscard]] text::Tokenizer load_tokenizer() const;

  Family family;
  Config text_config;        // The decoder's part of `config`, with its family's defaults.
  std::string trunk_prefix;  // What the names of the decoder's tensors start with.
  int64_t width;
  int64_t vocabulary;
  bool tied = false;

 private:
  mutable std::optional<DecoderSpec> spec_;
};

}  // namespace minnow::load
