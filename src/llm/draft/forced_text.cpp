#include "llm/draft/forced_text.h"

#include <algorithm>
#include <string>
#include <utility>

#include "llm/reply.h"

namespace minnow::llm {
namespace {

constexpr size_t kTokensShowingStyle = 256;
// The model may space or cut the text otherwise, and its last token may join what follows.
constexpr float kForcedConfidence = 0.92F;
constexpr float kLastForcedConfidence = 0.7F;

class ForcedTextSource final : public DraftSource {
 public:
  explicit ForcedTextSource(text::Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  [[nodiscard]] double step_cost() const override { return 0; }
  void commit(const CommittedRows& /*rows*/) override {}

  void guess(const DraftRequest& request, GuessSink sink) override {
    if (request.constraint == nullptr) return;
    std::string written;
    const size_t shown = std::min(request.history.size(), kTokensShowingStyle);
    for (const TokenId token : request.history.last(shown)) written += tokenizer_.bytes(token);
    const std::vector<TokenId> tokens = tokens_of(request.constraint->dictated(written));
    for (size_t i = 0; i < tokens.size(); ++i) {
      const bool last = i + 1 == tokens.size();
      if (!sink({tokens[i], last ? kLastForcedConfidence : kForcedConfidence})) return;
    }
  }

  [[nodiscard]] std::unique_ptr<DraftSource> fork() override {
    return std::make_unique<ForcedTextSource>(*this);
  }
  void rewind(int64_t /*rows*/) override {}

 private:
  /// Of text that continues a reply. Empty if they would not spell just that text.
  [[nodiscard]] std::vector<TokenId> tokens_of(const std::string& text) const {
    if (text.empty()) return {};
    // A tokenizer that starts a text with a space puts it before this line break.
    const std::vector<TokenId> all =
        tokenizer_.encode(tokenizer_.adds_leading_space() ? "\n" + text : text);
    auto first = all.end();
    size_t covered = 0;
    while (first != all.begin() && covered < text.size())
      covered += tokenizer_.bytes(*--first).size();
    if (covered != text.size()) return {};
    return {first, all.end()};
  }

  text::Tokenizer tokenizer_;
};

}  // namespace

std::unique_ptr<DraftSource> make_forced_text_source(text::Tokenizer tokenizer) {
  return std::make_unique<ForcedTextSource>(std::move(tokenizer));
}

}  // namespace minnow::llm
