#include "cli/chat/own_editor/line_view.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include "base/utf8.h"
#include "cli/format.h"

namespace minnow::cli {
namespace {

/// Text as it is sent to the terminal. Rows are ended here, and the last column is left empty,
/// because terminals differ in where they put the cursor after it.
struct Layout {
  int columns;
  std::string bytes;
  int row = 0;
  int column = 0;

  void add(std::string_view raw) {
    const std::string safe = harmless(raw);
    for (std::string_view text = safe; !text.empty();) {
      const Utf8Char next = first_char(text);
      const bool is_tab = next.code == '\t';
      const int width = is_tab ? 1 : utf8proc_charwidth(static_cast<int32_t>(next.code));
      if (next.code == '\n' || column + width >= columns) {
        bytes += "\r\n";
        ++row;
        column = 0;
      }
      if (next.code != '\n') {
        bytes += is_tab ? " " : text.substr(0, next.bytes);
        column += width;
      }
      text.remove_prefix(next.bytes);
    }
  }
};

std::string moved(int count, char direction) {
  return count > 0 ? fmt::format("\033[{}{}", count, direction) : "";
}

}  // namespace

LineView::LineView(std::string_view prompt)
    : prompt_(prompt),
      stream_(os::is_terminal(os::Stream::kOutput) ? os::Stream::kOutput : os::Stream::kError),
      takes_escapes_(os::takes_escapes(stream_)) {
  if (takes_escapes_) os::write_stream(stream_, "\033[?2004h");
}

LineView::~LineView() {
  if (takes_escapes_) os::write_stream(stream_, "\033[?2004l");
}

void LineView::show(std::string_view line, size_t cursor) {
  Layout layout{os::terminal_columns(stream_).value_or(80)};
  layout.add(prompt_);
  layout.add(line.substr(0, cursor));
  const int row = layout.row;
  const int column = layout.column;
  layout.add(line.substr(cursor));
  const bool at_end = cursor == line.size();

  std::string out;
  if ((!takes_escapes_ || (cursor_at_end_ && at_end)) && layout.bytes.starts_with(drawn_)) {
    out = layout.bytes.substr(drawn_.size());
  } else if (takes_escapes_) {
    out = moved(cursor_row_, 'A') + "\r\033[J" + layout.bytes;
    if (!at_end) out += moved(layout.row - row, 'A') + "\r" + moved(column, 'C');
  } else {
    out = "\r\n" + layout.bytes;  // Such a terminal cannot take back what it has shown.
  }
  os::write_stream(stream_, out);
  drawn_ = std::move(layout.bytes);
  cursor_row_ = row;
  cursor_at_end_ = at_end;
}

void LineView::leave(std::string_view line, std::string_view text) {
  show(line, line.size());
  os::write_stream(stream_, fmt::format("\r\n{}", text));
  drawn_.clear();
  cursor_row_ = 0;
}

}  // namespace minnow::cli
