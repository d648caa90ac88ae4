#include "cli/line_wrapper.h"

#include <utf8proc.h>

#include <utility>

#include "base/utf8.h"

namespace minnow::cli {
namespace {

constexpr int kTabStop = 8;

int column_after(int column, std::string_view gap) {
  for (const char blank : gap) column += blank == '\t' ? kTabStop - column % kTabStop : 1;
  return column;
}

/// A control character is shown as a symbol.
int width_of(char32_t code) {
  return code < ' ' ? 1 : utf8proc_charwidth(static_cast<utf8proc_int32_t>(code));
}

/// Chinese and Japanese have no spaces, and may break before any wide letter.
bool starts_word(char32_t code) {
  return width_of(code) == 2 &&
         utf8proc_category(static_cast<utf8proc_int32_t>(code)) == UTF8PROC_CATEGORY_LO;
}

}  // namespace

std::string LineWrapper::add(std::string_view text, int columns) {
  std::string shown;
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    const std::string_view bytes = text.substr(0, next.bytes);
    text.remove_prefix(next.bytes);
    if (next.code == '\n') {
      shown += end_line(columns);
    } else if (next.code == ' ' || next.code == '\t') {
      shown += flush(columns);
      gap_ += bytes;
    } else {
      if (starts_word(next.code) || word_width_ >= columns) shown += flush(columns);
      word_ += bytes;
      word_width_ += width_of(next.code);
    }
  }
  return shown;
}

std::string LineWrapper::flush(int columns) {
  if (word_.empty()) return {};
  const bool opens_line = column_ == 0;
  if (opens_line && (word_.starts_with("```") || word_.starts_with("~~~"))) in_code_ = !in_code_;
  // The rest of a word that was too long to wait for follows it with no break.
  const bool goes_on = gap_.empty() && !starts_word(first_char(word_).code);
  std::string shown = std::exchange(gap_, {});
  column_ = column_after(column_, shown) + word_width_;
  if (column_ > columns && !opens_line && !in_code_ && !goes_on) {
    shown = "\n";
    column_ = word_width_;
  }
  word_width_ = 0;
  return shown + std::exchange(word_, {});
}

std::string LineWrapper::end_line(int columns) {
  std::string shown = flush(columns) + "\n";
  gap_.clear();
  column_ = 0;
  return shown;
}

}  // namespace minnow::cli
