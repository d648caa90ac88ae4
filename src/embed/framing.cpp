#include "embed/framing.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/normalizer.h"

namespace minnow::embed {
namespace {

// Few texts have more bytes than this for each token.
constexpr size_t kGenerousTokenBytes = 16;
// Cutting a text changes at most its last word, which has fewer tokens than this.
constexpr int64_t kTokensNearCut = 256;

void require_utf8(std::string_view text, std::string_view what) {
  if (!is_valid_utf8(text)) throw Error(ErrorCode::kInvalidArgument, "{} is not UTF-8", what);
}

std::string choose_prompt(const TextForm& form, const TextOptions& options) {
  if (!options.prompt_name) return options.prompt.value_or(form.default_prompt);
  if (options.prompt) {
    throw Error(ErrorCode::kInvalidArgument, "give a prompt or a prompt's name, not both");
  }
  const std::string& wanted = *options.prompt_name;
  if (const auto found = form.prompts.find(wanted); found != form.prompts.end()) {
    return found->second;
  }
  std::string names;
  for (const auto& [name, prompt] : form.prompts) names += (names.empty() ? "" : ", ") + name;
  throw Error(ErrorCode::kInvalidArgument, "the model has no prompt named \"{:.100}\"; it has {}",
              wanted, names.empty() ? "none" : names);
}

// Takes tokens from the longer of two texts until both fit, as Hugging Face's tokenizers do.
std::pair<int64_t, int64_t> share_room(int64_t first, int64_t second, int64_t room) {
  const int64_t shorter = std::min({first, second, room / 2});
  return first > second ? std::pair(room - shorter, shorter) : std::pair(shorter, room - shorter);
}

}  // namespace

Framer::Framer(const text::Tokenizer& tokenizer, const TextForm& form, const TextOptions& options)
    : tokenizer_(tokenizer),
      form_(form),
      prompt_(choose_prompt(form, options)),
      truncate_(options.truncate) {
  require_utf8(prompt_, "the prompt");
  bool opened = false;
  for (const FramePiece& piece : form.frame) {
    opened = opened || piece.kind != FramePiece::Kind::kFixed;
    std::vector<TokenId>& side = opened ? closing_ : opening_;
    side.insert(side.end(), piece.ids.begin(), piece.ids.end());
  }
  room_ = form.max_tokens - std::ssize(opening_) - std::ssize(closing_);
  const int64_t prompt_tokens = prompt_.empty() ? 0 : std::ssize(tokens_of(form.lead + prompt_));
  if (prompt_tokens >= room_) {
    throw Error(ErrorCode::kContextFull,
                "the limit of {} tokens leaves no room for a text beside the {}", form.max_tokens,
                prompt_.empty() ? "model's own tokens" : "prompt");
  }
  if (!form.pools_prompt && !prompt_.empty()) first_pooled_ = std::ssize(opening_) + prompt_tokens;
}

std::vector<TokenId> Framer::tokens_of(std::string_view text) const {
  const int64_t enough = form_.max_tokens + kTokensNearCut;
  for (size_t bytes = kGenerousTokenBytes * enough;; bytes *= 4) {
    size_t end = std::min(bytes, text.size());
    while (end < text.size() && continues_character(text[end])) --end;
    text::MarkedText head{std::string(text.substr(0, end))};
    if (form_.lower_case) {
      const std::vector<text::NormalizerStep> steps{{text::NormalizerStep::Kind::kLowercase}};
      head.text = text::Normalizer(steps).apply(head.text);
    }
    head.literal = {{0, head.text.size()}};
    std::vector<TokenId> ids = tokenizer_.encode(head);
    if (end == text.size() || std::ssize(ids) > enough) return ids;
  }
}

Sequence Framer::fill(std::span<const TokenId> first, std::span<const TokenId> second,
                      size_t index) const {
  if (std::ssize(first) + std::ssize(second) > room_) {
    if (!truncate_) {
      const bool is_pair = form_.labels || !second.empty();
      throw Error(ErrorCode::kContextFull,
                  "the {} at index {}{} is over the model's limit of {} tokens; split it, or cut "
                  "it with --truncate or the key 'truncate'",
                  is_pair ? "document" : "text", index, is_pair ? ", with the query," : "",
                  form_.max_tokens);
    }
    const auto [kept_first, kept_second] = share_room(std::ssize(first), std::ssize(second), room_);
    first = first.first(kept_first);
    second = second.first(kept_second);
  }
  Sequence sequence;
  for (const FramePiece& piece : form_.frame) {
    const std::span<const TokenId> ids = piece.kind == FramePiece::Kind::kFixed       ? piece.ids
                                         : piece.kind == FramePiece::Kind::kFirstText ? first
                                                                                      : second;
    sequence.ids.insert(sequence.ids.end(), ids.begin(), ids.end());
    sequence.types.resize(sequence.ids.size(), piece.type);
  }
  if (sequence.ids.empty()) {
    throw Error(ErrorCode::kInvalidArgument, "the text at index {} has no tokens", index);
  }
  return sequence;
}

Sequence Framer::text(std::string_view text, size_t index) const {
  require_utf8(text, fmt::format("the text at index {}", index));
  Sequence sequence = fill(tokens_of((form_.lead + prompt_).append(text)), {}, index);
  sequence.first_pooled = std::min<int64_t>(first_pooled_, std::ssize(sequence.ids) - 1);
  return sequence;
}

Sequence Framer::ids(std::span<const TokenId> ids, size_t index) const {
  const size_t fixed = opening_.size() + closing_.size();
  const bool is_framed = fixed > 0 && ids.size() >= fixed &&
                         std::ranges::equal(ids.first(opening_.size()), opening_) &&
                         std::ranges::equal(ids.last(closing_.size()), closing_);
  const auto is_known = [&](TokenId id) { return id >= 0 && id < tokenizer_.size(); };
  if (!is_framed || !std::ranges::all_of(ids, is_known)) {
    throw Error(ErrorCode::kInvalidArgument,
                "the token ids at index {} are not this model's, which are below {}, start with "
                "[{}] and end with [{}]; send text instead (in LangChain's OpenAIEmbeddings, set "
                "check_embedding_ctx_length=False)",
                index, tokenizer_.size(), fmt::join(opening_, ", "), fmt::join(closing_, ", "));
  }
  return fill(ids.subspan(opening_.size(), ids.size() - fixed), {}, index);
}

std::vector<Sequence> Framer::pairs(std::string_view query,
                                    std::span<const std::string> documents) const {
  require_utf8(query, "the query");
  const auto& labels = form_.labels;
  const std::string before =
      labels ? fmt::format("{}{}{}{}{}", (*labels)[0], prompt_, (*labels)[1], query, (*labels)[2])
             : fmt::format("{}{}", prompt_, query);
  const std::vector<TokenId> before_ids = tokens_of(before);
  // Truncating such a text takes its end, and so would leave nothing of any document.
  if (labels && std::ssize(before_ids) >= room_) {
    throw Error(ErrorCode::kContextFull, "the query alone fills the model's limit of {} tokens",
                form_.max_tokens);
  }
  std::vector<Sequence> sequences;
  sequences.reserve(documents.size());
  for (const std::string& document : documents) {
    const size_t index = sequences.size();
    require_utf8(document, fmt::format("the document at index {}", index));
    sequences.push_back(labels ? fill(tokens_of(before + document), {}, index)
                               : fill(before_ids, tokens_of(document), index));
  }
  return sequences;
}

}  // namespace minnow::embed
