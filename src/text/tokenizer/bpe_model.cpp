#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <queue>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/spelling.h"

namespace minnow::text {
namespace {

struct Join {
  double rank = 0;  // The lowest goes first.
  TokenId result = kNoToken;
};

/// A join of the symbol at `left` with its neighbour at `right`, as they were when it was found.
struct Candidate {
  Join join;
  size_t left = 0;
  size_t right = 0;
  TokenId right_id = kNoToken;

  bool operator>(const Candidate& other) const {
    return std::pair(join.rank, left) > std::pair(other.join.rank, other.left);
  }
};

/// Byte-pair encoding in n log n time. Subclasses say which pairs join.
class BpeModel : public Model {
 public:
  void encode(std::string_view word, std::vector<TokenId>& ids) const override {
    if (const TokenId whole = description().whole_words ? find(word) : kNoToken;
        whole != kNoToken) {
      ids.push_back(whole);
      return;
    }
    const size_t start = ids.size();
    if (description().whole_characters) {
      append_whole_characters(word, ids);
    } else {
      append_characters(word, ids);
    }
    if (ids.size() - start < 2) return;
    join_all(std::span(ids).subspan(start));
    ids.erase(std::remove(ids.begin() + static_cast<ptrdiff_t>(start), ids.end(), kNoToken),
              ids.end());
  }

 protected:
  using Model::Model;

  [[nodiscard]] virtual std::optional<Join> join(TokenId left, TokenId right) const = 0;

 private:
  void append_characters(std::string_view word, std::vector<TokenId>& ids) const {
    bool after_unknown = false;
    while (!word.empty()) {
      const std::string_view character = word.substr(0, first_char(word).bytes);
      word.remove_prefix(character.size());
      const TokenId id = find(character);
      if (id != kNoToken) ids.push_back(id);
      const bool unknown = id == kNoToken && !append_byte_tokens(character, ids);
      const bool fused = after_unknown && description().fuse_unknown;
      if (unknown && !fused && description().unknown != kNoToken) {
        ids.push_back(description().unknown);
      }
      after_unknown = unknown;
    }
  }

  /// For a word in the byte alphabet: each character's own token, or else those of its bytes.
  void append_whole_characters(std::string_view word, std::vector<TokenId>& ids) const {
    const auto append_token = [&](std::string_view bytes) {
      std::string piece;
      append_spelt(piece, bytes);
      const TokenId id = find(piece);
      if (id != kNoToken) ids.push_back(id);
      return id != kNoToken;
    };
    std::string text;
    append_unspelt(text, word);
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view character = rest.substr(0, first_char(rest).bytes);
      rest.remove_prefix(character.size());
      if (append_token(character)) continue;
      for (const char& byte : character) {
        if (append_token({&byte, 1}) || character.size() == 1) continue;
        throw Error(ErrorCode::kInvalidArgument,
                    "the model cannot read '{}', since the exporter of its tokenizer dropped the "
                    "tokens for that; use a later export",
                    repair_utf8(character));
      }
    }
  }

  /// Joins in place: a result takes its left symbol's place, and the right one becomes kNoToken.
  void join_all(std::span<TokenId> symbols) const {
    struct Links {
      size_t previous;  // Beyond the symbols, at either end, if there is none.
      size_t next;
    };
    std::vector<Links> links(symbols.size());
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    const auto consider = [&](size_t left, size_t right) {
      if (left >= symbols.size() || right >= symbols.size()) return;
      if (const std::optional<Join> found = join(symbols[left], symbols[right])) {
        queue.push({.join = *found, .left = left, .right = right, .right_id = symbols[right]});
      }
    };
    for (size_t at = 0; at < symbols.size(); ++at) {
      links[at] = {.previous = at - 1, .next = at + 1};
      consider(at, at + 1);
    }
    while (!queue.empty()) {
      const auto [found, left, right, right_id] = queue.top();
      queue.pop();
      // The left symbol can change only by taking in the right one.
      if (symbols[left] == kNoToken || symbols[right] != right_id) continue;
      symbols[left] = found.result;
      symbols[right] = kNoToken;
      const size_t next = links[right].next;
      links[left].next = next;
      if (next < symbols.size()) links[next].previous = left;
      consider(links[left].previous, left);
      consider(left, next);
    }
  }
};

class MergeBpeModel final : public BpeModel {
 public:
  explicit MergeBpeModel(ModelDescription source)
      : BpeModel(std::move(source)), slots_(std::bit_ceil(2 * description().merges.size() + 1)) {
    const std::vector<Merge>& merges = description().merges;
    results_.reserve(merges.size());
    for (const Merge& merge : merges) results_.push_back(result_of(merge));
    for (size_t index = 0; index < merges.size(); ++index) {
      if (!is_reserved(results_[index])) slots_[probe(merges[index])] = index + 1;
    }
  }

 private:
  [[nodiscard]] TokenId result_of(const Merge& merge) const {
    const PieceTable& pieces = description().pieces;
    TokenId result = kNoToken;
    if (pieces.has(merge.left) && pieces.has(merge.right)) {
      const std::string_view left = pieces[merge.left];
      const std::string_view right = pieces[merge.right];
      // Trainers number tokens in the order of their merges, which saves most look-ups.
      const TokenId guess = results_.empty() ? kNoToken : results_.back() + 1;
      if (pieces.has(guess) && pieces[guess].starts_with(left) &&
          pieces[guess].substr(left.size()) == right) {
        return guess;
      }
      result = pieces.find(std::string(left).append(right));
    }
    if (result == kNoToken) {
      throw Error(ErrorCode::kBadModel, "merge {} gives a token that is not in the vocabulary",
                  results_.size() + 1);
    }
    return result;
  }

  [[nodiscard]] size_t probe(Merge pair) const {
    const uint64_t key = static_cast<uint64_t>(pair.left) << 22 | static_cast<uint64_t>(pair.right);
    const size_t mask = slots_.size() - 1;
    for (size_t at = (key * 0x9E3779B97F4A7C15ULL >> 38) & mask;; at = (at + 1) & mask) {
      if (slots_[at] == 0) return at;
      const Merge& held = description().merges[slots_[at] - 1];
      if (held.left == pair.left && held.right == pair.right) return at;
    }
  }

  [[nodiscard]] std::optional<Join> join(TokenId left, TokenId right) const override {
    const uint32_t rank = slots_[probe({.left = left, .right = right})];
    if (rank == 0) return std::nullopt;
    return Join{.rank = static_cast<double>(rank), .result = results_[rank - 1]};
  }

  std::vector<uint32_t> slots_;   // A hash table of 1 + the merge's index; zero is empty.
  std::vector<TokenId> results_;  // By merge.
};

class ScoreBpeModel final : public BpeModel {
 public:
  explicit ScoreBpeModel(ModelDescription source) : BpeModel(std::move(source)) {}

 private:
  [[nodiscard]] std::optional<Join> join(TokenId left, TokenId right) const override {
    const ModelDescription& model = description();
    const TokenId result = find(std::string(model.pieces[left]).append(model.pieces[right]));
    if (result == kNoToken) return std::nullopt;
    return Join{.rank = model.scores.empty() ? result : -model.scores[result], .result = result};
  }
};

}  // namespace

std::unique_ptr<Model> make_bpe_model(ModelDescription description) {
  if (description.kind == ModelKind::kScoreBpe) {
    return std::make_unique<ScoreBpeModel>(std::move(description));
  }
  return std::make_unique<MergeBpeModel>(std::move(description));
}

}  // namespace minnow::text
