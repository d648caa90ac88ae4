#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/utf8.h"
#include "text/tokenizer/unicode.h"

namespace minnow::text {
namespace {

bool stands_alone(std::string_view before, std::string_view after) {
  return (before.empty() || !is_word_char(last_char(before))) &&
         (after.empty() || !is_word_char(first_char(after).code));
}

}  // namespace

AddedTokenMatcher::AddedTokenMatcher(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.text.empty(); });
  std::ranges::sort(tokens_, {},
                    [](const AddedToken& token) { return std::tie(token.text, token.id); });
  const auto repeats = std::ranges::unique(tokens_, {}, &AddedToken::text);
  tokens_.erase(repeats.begin(), repeats.end());
  for (const AddedToken& token : tokens_) first_bytes_.set(static_cast<uint8_t>(token.text[0]));
}

const AddedToken* AddedTokenMatcher::match(std::string_view text, size_t at,
                                           size_t guarded_end) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> open = tokens_;  // Those that agree with the text and go on.
  for (size_t end = at + 1; end <= text.size() && !open.empty(); ++end) {
    const auto byte_of = [depth = end - 1 - at](const AddedToken& token) {
      return static_cast<uint8_t>(token.text[depth]);
    };
    open = std::ranges::equal_range(open, static_cast<uint8_t>(text[end - 1]), {}, byte_of);
    if (open.empty() || open.front().text.size() != end - at) continue;
    const AddedToken& token = open.front();
    open = open.subspan(1);
    if ((token.special || token.markup) && end > guarded_end) continue;
    if (!token.single_word || stands_alone(text.substr(0, at), text.substr(end))) longest = &token;
  }
  return longest;
}

void AddedTokenMatcher::split(std::string_view text, std::span<const ByteRange> literal,
                              std::vector<TokenId>& ids,
                              FunctionRef<void(std::string_view)> encode_text) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size(); at = std::max(at + 1, done)) {
    if (!first_bytes_[static_cast<uint8_t>(text[at])]) continue;
    while (!literal.empty() && literal.front().end <= std::max(at, literal.front().begin)) {
      literal = literal.subspan(1);
    }
    const AddedToken* token =
        match(text, at, literal.empty() ? text.size() : literal.front().begin);
    if (token == nullptr) continue;
    std::string_view before = text.substr(done, at - done);
    if (token->strip_left) before = trim_right(before);
    if (!before.empty()) encode_text(before);
    ids.push_back(token->id);
    done = at + token->text.size();
    if (token->strip_right) done = text.size() - trim_left(text.substr(done)).size();
  }
  if (done < text.size()) encode_text(text.substr(done));
}

}  // namespace minnow::text
