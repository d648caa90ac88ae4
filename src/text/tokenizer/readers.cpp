#include "text/tokenizer/readers.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/utf8.h"

namespace minnow::text {
namespace {

std::optional<Description> read_known(std::string_view contents, const TokenizerHints& hints) {
  contents.remove_prefix(std::min(contents.size(), contents.find_first_not_of(" \t\r\n")));
  if (contents.substr(0, 2).find('\0') != std::string_view::npos) return std::nullopt;
  if (contents.starts_with('{')) return read_tokenizer_json(contents);
  if (!contents.starts_with(fmt::format("{} ", kMnnTokenizerMagic))) return std::nullopt;
  return read_mnn_tokenizer(contents, hints);
}

}  // namespace

Description read_description(std::string_view contents, const TokenizerHints& hints) {
  // Decoding would damage a binary file, so it is kept for one that an editor has marked or
  // widened.
  std::optional<Description> description = read_known(contents, hints);
  if (has_byte_order_mark(contents))
    description = read_known(decode_text(std::string(contents)), hints);
  if (!description) {
    throw Error(ErrorCode::kBadModel, "{}; download it again",
                contents.empty() ? "the file is empty"
                : contents.starts_with("version https://git-lfs")
                    ? "this is a Git LFS pointer, not the tokenizer"
                    : "this is not a tokenizer.txt, tokenizer.mtok or tokenizer.json");
  }
  description->check_ids();
  return std::move(*description);
}

}  // namespace minnow::text
