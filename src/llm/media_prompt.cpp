#include "llm/media_prompt.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace minnow::llm {
namespace {

/// The first literal range that ends after `offset`.
auto first_literal_after(const text::MarkedText& text, size_t offset) {
  return std::ranges::upper_bound(text.literal, offset, {}, &text::ByteRange::end);
}

/// Where the template itself next wrote `marker`, or npos.
size_t find_marker(const text::MarkedText& text, std::string_view marker, size_t from) {
  for (size_t at = text.text.find(marker, from); at != std::string::npos;
       at = text.text.find(marker, at + 1)) {
    const auto literal = first_literal_after(text, at);
    if (literal == text.literal.end() || literal->begin >= at + marker.size()) return at;
  }
  return std::string::npos;
}

void append_stretch(text::MarkedText& piece, const text::MarkedText& whole, size_t begin,
                    size_t end) {
  const size_t base = piece.text.size();
  piece.text.append(whole.text, begin, end - begin);
  for (auto literal = first_literal_after(whole, begin);
       literal != whole.literal.end() && literal->begin < end; ++literal) {
    piece.literal.push_back({base + std::max(literal->begin, begin) - begin,
                             base + std::min(literal->end, end) - begin});
  }
}

}  // namespace

std::vector<TokenId> encode_with_slots(const text::Tokenizer& tokenizer,
                                       const text::MarkedText& text, const MediaMarker& marker) {
  if (marker.text.empty()) return tokenizer.encode(text);
  std::vector<TokenId> ids;
  for (size_t begin = 0;;) {
    const size_t at = find_marker(text, marker.text, begin);
    const bool is_last = at == std::string::npos;
    text::MarkedText piece{.text = begin > 0 ? marker.margin : ""};
    append_stretch(piece, text, begin, is_last ? text.text.size() : at);
    if (!is_last) piece.text += marker.margin;
    const std::vector<TokenId> encoded = tokenizer.encode(piece);
    ids.insert(ids.end(), encoded.begin(), encoded.end());
    if (is_last) return ids;
    ids.push_back(kMediaSlot);
    begin = at + marker.text.size();
  }
}

void fill_slots(Prompt& prompt, const std::vector<std::shared_ptr<const MediaLayout>>& layouts) {
  const int64_t slots = std::ranges::count(prompt.ids(), kMediaSlot);
  if (slots != std::ssize(prompt.images)) {
    throw Error(ErrorCode::kInvalidArgument,
                "the messages have {} image parts, but {} images were given", slots,
                prompt.images.size());
  }
  if (slots == 0) return;
  const std::vector<TokenId> slotted = std::exchange(prompt.transcript.ids, {});
  auto& [ids, media] = prompt.transcript;
  for (const TokenId id : slotted) {
    if (id != kMediaSlot) {
      ids.push_back(id);
      continue;
    }
    const size_t item = media.size();
    const MediaSpan span{std::ssize(ids), layouts[item], image::content_id(*prompt.images[item])};
    const auto shift = [&](int64_t& length) {
      length += length > span.first ? span.size() - 1 : 0;
    };
    shift(prompt.turn_end);
    std::ranges::for_each(prompt.branch_points, shift);
    ids.insert(ids.end(), span.layout->ids.begin(), span.layout->ids.end());
    media.push_back(span);
  }
}

}  // namespace minnow::llm
