#include <algorithm>
#include <utility>

#include "base/utf8.h"
#include "text/tokenizer/model.h"

namespace minnow::text {
namespace {

/// How much worse than the rarest piece an unknown character scores, as in SentencePiece.
constexpr double kUnknownPenalty = 10;

/// Chooses the pieces whose scores have the highest sum.
class UnigramModel final : public Model {
 public:
  explicit UnigramModel(ModelDescription source)
      : Model(std::move(source)),
        unknown_score_(std::ranges::min(description().scores) - kUnknownPenalty) {}

  void encode(std::string_view word, std::vector<TokenId>& ids) const override {
    const std::vector<Path> best = best_paths(word);
    std::vector<std::pair<TokenId, std::string_view>> backwards;
    for (size_t end = word.size(); end > 0;) {
      const TokenId id = best[end].id;
      size_t begin = end - best[end].length;
      while (id == kNoToken && begin > 0 && best[begin].id == kNoToken) begin -= best[begin].length;
      backwards.emplace_back(id, word.substr(begin, end - begin));
      end = begin;
    }
    std::ranges::reverse(backwards);
    for (const auto& [id, text] : backwards) {
      if (id != kNoToken) {
        ids.push_back(id);
      } else if (!append_byte_tokens(text, ids) && description().unknown != kNoToken) {
        ids.push_back(description().unknown);
      }
    }
  }

 private:
  /// The best way to reach a byte, and the piece that it ends with.
  struct Path {
    double score = 0;
    size_t length = 0;
    TokenId id = kNoToken;
  };

  [[nodiscard]] std::vector<Path> best_paths(std::string_view word) const {
    std::vector<Path> best(word.size() + 1);
    for (size_t begin = 0; begin < word.size();) {
      const auto offer = [&](TokenId id, size_t length, double score) {
        const Path path{.score = best[begin].score + score, .length = length, .id = id};
        Path& held = best[begin + length];
        if (held.length == 0 || path.score > held.score) held = path;
      };
      const size_t character = first_char(word.substr(begin)).bytes;
      const size_t reach = std::max(character, std::min(longest_piece(), word.size() - begin));
      for (size_t length = character; length <= reach; ++length) {
        const TokenId id = find(word.substr(begin, length));
        if (id != kNoToken) {
          offer(id, length, description().scores[id]);
        } else if (length == character) {
          offer(kNoToken, length, unknown_score_);
        }
      }
      begin += character;
    }
    return best;
  }

  double unknown_score_;
};

}  // namespace

std::unique_ptr<Model> make_unigram_model(ModelDescription description) {
  return std::make_unique<UnigramModel>(std::move(description));
}

}  // namespace minnow::text
