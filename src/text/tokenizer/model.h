#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "text/tokenizer/description.h"

namespace minnow::text {

/// The last stage: turns one word into ids.
class Model {
 public:
  virtual ~Model() = default;
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  /// Appends the ids of `word`, which is not empty.
  virtual void encode(std::string_view word, std::vector<TokenId>& ids) const = 0;

 protected:
  explicit Model(ModelDescription description);

  [[nodiscard]] const ModelDescription& description() const { return description_; }
  [[nodiscard]] size_t longest_piece() const { return longest_piece_; }
  [[nodiscard]] bool is_reserved(TokenId id) const { return reserved_[id]; }

  /// The piece that reads `text`, unless it is reserved; else kNoToken.
  [[nodiscard]] TokenId find(std::string_view text) const;

  /// Appends a byte token for each byte, or nothing and returns false if the model lacks one.
  bool append_byte_tokens(std::string_view text, std::vector<TokenId>& ids) const;

 private:
  ModelDescription description_;
  std::vector<bool> reserved_;
  std::array<TokenId, 256> byte_tokens_{};
  size_t longest_piece_ = 0;  // In bytes.
};

[[nodiscard]] std::unique_ptr<Model> make_bpe_model(ModelDescription description);
[[nodiscard]] std::unique_ptr<Model> make_unigram_model(ModelDescription description);
[[nodiscard]] std::unique_ptr<Model> make_wordpiece_model(ModelDescription description);

/// Whichever of those the description asks for.
[[nodiscard]] std::unique_ptr<Model> make_model(ModelDescription description);

}  // namespace minnow::text
