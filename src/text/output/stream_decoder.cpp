#include "text/output/stream_decoder.h"

#include <utility>

#include "base/utf8.h"

namespace minnow::text {

StreamDecoder::StreamDecoder(Tokenizer tokenizer, DecodeOptions options)
    : tokenizer_(std::move(tokenizer)),
      show_control_(options.show_control),
      strip_space_(options.starts_text && tokenizer_.adds_leading_space()) {}

std::string StreamDecoder::push(TokenId id, bool shown) {
  if (!shown && !show_control_ && tokenizer_.is_control(id)) return {};
  std::string_view bytes = tokenizer_.bytes(id);
  if (bytes.empty()) return {};
  if (std::exchange(strip_space_, false) && bytes.front() == ' ') bytes.remove_prefix(1);
  pending_ += bytes;

  std::string text;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const Utf8Char next = first_char(rest);
    if (next.status == Utf8Char::Status::kTruncated) break;
    append_utf8(text, next.status == Utf8Char::Status::kValid ? next.code : kReplacementCharacter);
    rest.remove_prefix(next.bytes);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string StreamDecoder::finish() { return repair_utf8(std::exchange(pending_, {})); }

std::string decode(const Tokenizer& tokenizer, std::span<const TokenId> ids,
                   DecodeOptions options) {
  StreamDecoder decoder(tokenizer, options);
  std::string text;
  for (const TokenId id : ids) text += decoder.push(id);
  return text + decoder.finish();
}

}  // namespace minnow::text
