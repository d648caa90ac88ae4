#include "llm/draft/lookup.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace minnow::llm {
namespace {

constexpr std::array<int64_t, 4> kGramLengths{8, 4, 2, 1};
constexpr int kCandidatesTried = 8;
constexpr int64_t kLongestMatch = 64;
constexpr size_t kFirstTableSize = 256;

// An edit interrupts a copy, which then resumes close to where it broke off. A match of
// kCopyLength counts as a copy; for kResumeWindow tokens after one, matches within that distance
// of its end count as kResumeBonus tokens longer.
constexpr int64_t kCopyLength = 8;
constexpr int64_t kResumeWindow = 16;
constexpr int64_t kResumeBonus = 3;

// 0.1 for one token, 0.44 for four, 0.78 for sixteen. The governor corrects it as it learns.
float confidence_in(int64_t matched) {
  return (static_cast<float>(matched) - 0.5F) / (static_cast<float>(matched) + 4);
}

/// Hash chains over a text's n-grams of one length. An n-gram is known by its end: the number of
/// tokens up to and including its last. 0 stands for none.
class GramIndex {
 public:
  explicit GramIndex(int64_t length) : length_(length) {}

  [[nodiscard]] int64_t length() const { return length_; }
  /// The nearest earlier n-gram that may be the same.
  [[nodiscard]] int64_t before(int64_t end) const { return earlier_[end - 1]; }

  /// `text` has one token more than has been indexed.
  void push(std::span<const TokenId> text) {
    if (text.size() > latest_.size()) {
      latest_.assign(std::max(kFirstTableSize, 2 * latest_.size()), 0);
      earlier_.clear();
    }
    while (earlier_.size() < text.size()) {
      const auto end = static_cast<int32_t>(earlier_.size() + 1);
      earlier_.push_back(std::exchange(latest_[slot(text.first(end))], end));
    }
  }

  /// Forgets the last token of `text`, all of which has been indexed.
  void pop(std::span<const TokenId> text) {
    latest_[slot(text)] = earlier_.back();
    earlier_.pop_back();
  }

 private:
  [[nodiscard]] size_t slot(std::span<const TokenId> text) const {
    uint64_t hash = 0;
    for (const TokenId token : text.last(std::min<size_t>(length_, text.size()))) {
      hash = (std::rotl(hash, 21) + static_cast<uint32_t>(token) + 1) * 0x9E3779B97F4A7C15;
    }
    return (hash >> 32) & (latest_.size() - 1);
  }

  int64_t length_;
  std::vector<int32_t> latest_;   // By slot.
  std::vector<int32_t> earlier_;  // By end - 1.
};

class LookupSource final : public DraftSource {
 public:
  LookupSource() : indexes_(kGramLengths.begin(), kGramLengths.end()) {}

  [[nodiscard]] double step_cost() const override { return 0; }

  void commit(const CommittedRows& rows) override {
    cut_to(rows.first);
    for (const TokenId token : rows.tokens) append(token);
  }

  void guess(const DraftRequest& request, GuessSink sink) override {
    cut_to(std::ssize(request.history) - 1);
    append(request.history.back());
    const Match match = best_match();
    if (match.length == 0) return;
    // A match that runs into the present goes on as a repetition.
    const int64_t period = size() - match.end;
    int64_t ahead = 0;
    while (sink({text_[match.end + ahead % period], confidence_in(match.length + ahead)})) ++ahead;
    if (match.length >= kCopyLength) copy_ = {match.end, size()};
  }

  [[nodiscard]] std::unique_ptr<DraftSource> fork() override {
    return std::make_unique<LookupSource>(*this);
  }

  void rewind(int64_t rows) override {
    cut_to(rows);
    copy_ = {};
  }

 private:
  struct Match {
    int64_t end = 0;
    int64_t length = 0;
  };

  /// How far the latest copy is known to have got, in its source and in the text.
  struct Copy {
    int64_t source = 0;
    int64_t target = 0;
  };

  [[nodiscard]] int64_t size() const { return std::ssize(text_); }

  void append(TokenId token) {
    text_.push_back(token);
    for (GramIndex& index : indexes_) index.push(text_);
  }

  void cut_to(int64_t length) {
    for (; size() > length; text_.pop_back()) {
      for (GramIndex& index : indexes_) index.pop(text_);
    }
  }

  /// How many tokens before `end` are the same as those at the end of the text.
  [[nodiscard]] int64_t matched(int64_t end) const {
    const int64_t most = std::min(end, kLongestMatch);
    int64_t count = 0;
    while (count < most && text_[end - 1 - count] == text_[size() - 1 - count]) ++count;
    return count;
  }

  [[nodiscard]] Match resumed_copy() {
    if (copy_.source == 0) return {};
    while (copy_.target < size() && text_[copy_.source] == text_[copy_.target]) {
      copy_ = {copy_.source + 1, copy_.target + 1};
    }
    if (size() - copy_.target > kResumeWindow) {
      copy_ = {};
      return {};
    }
    Match best;
    for (int64_t end = copy_.source; end < std::min(copy_.source + kResumeWindow, size()); ++end) {
      const int64_t length = matched(end);
      if (length > 0 && length + kResumeBonus > best.length) best = {end, length + kResumeBonus};
    }
    return best;
  }

  /// Of two that are as long, the later.
  [[nodiscard]] Match best_match() {
    Match best = resumed_copy();
    for (const GramIndex& index : indexes_) {
      int64_t end = size();
      for (int tried = 0; tried < kCandidatesTried && (end = index.before(end)) > 0; ++tried) {
        if (const int64_t length = matched(end); length > best.length) best = {end, length};
      }
      if (best.length >= index.length()) break;
    }
    return best;
  }

  std::vector<TokenId> text_;  // What is committed, and after guess() one token more.
  std::vector<GramIndex> indexes_;
  Copy copy_;
};

}  // namespace

std::unique_ptr<DraftSource> make_lookup_draft_source() { return std::make_unique<LookupSource>(); }

}  // namespace minnow::llm
