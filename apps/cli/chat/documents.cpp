#include "cli/chat/documents.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/line_ends.h"
#include "base/utf8.h"

namespace minnow::cli {
namespace {

size_t longest_run_of_backticks(std::string_view text) {
  size_t longest = 0;
  size_t run = 0;
  for (const char byte : text) {
    run = byte == '`' ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return longest;
}

}  // namespace

std::string quote_document(std::string_view name, std::string bytes, std::string_view encoding) {
  if (bytes.starts_with("%PDF-") || bytes.starts_with("PK\3\4")) {
    throw Error(ErrorCode::kUnsupported, "this is {}, and not plain text; save it as text first",
                bytes[0] == '%' ? "a PDF" : "an archive or an office document");
  }
  // One chat may attach files of both kinds.
  const bool is_utf8 = is_valid_utf8(bytes) && bytes.find('\0') == std::string::npos;
  const std::string text = with_line_feeds(decode_text(std::move(bytes), is_utf8 ? "" : encoding));
  if (trimmed(text).empty()) throw Error(ErrorCode::kInvalidArgument, "the file is empty");
  const std::string fence(std::max<size_t>(longest_run_of_backticks(text) + 1, 3), '`');
  return fmt::format("{0}:\n{1}\n{2}\n{1}\n\n", repair_utf8(name), fence, trimmed_end(text));
}

}  // namespace minnow::cli
