#include <algorithm>
#include <utility>

#include "base/utf8.h"
#include "text/tokenizer/model.h"

namespace minnow::text {
namespace {

/// Takes the longest piece again and again. A word that cannot be finished is unknown as a whole.
class WordPieceModel final : public Model {
 public:
  explicit WordPieceModel(ModelDescription source) : Model(std::move(source)) {}

  void encode(std::string_view word, std::vector<TokenId>& ids) const override {
    const size_t start = ids.size();
    if (count_characters(word) <= description().longest_word && append_pieces(word, ids)) return;
    ids.resize(start);
    if (description().unknown != kNoToken) ids.push_back(description().unknown);
  }

 private:
  bool append_pieces(std::string_view word, std::vector<TokenId>& ids) const {
    for (std::string_view prefix; !word.empty(); prefix = description().continuing_prefix) {
      std::string piece = std::string(prefix).append(word.substr(0, longest_piece()));
      while (piece.size() > prefix.size() && find(piece) == kNoToken) piece.pop_back();
      if (piece.size() == prefix.size()) return false;
      ids.push_back(find(piece));
      word.remove_prefix(piece.size() - prefix.size());
    }
    return true;
  }
};

}  // namespace

std::unique_ptr<Model> make_wordpiece_model(ModelDescription description) {
  return std::make_unique<WordPieceModel>(std::move(description));
}

}  // namespace minnow::text
