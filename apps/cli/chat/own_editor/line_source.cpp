// A small editor for systems that have no libedit, or no database of terminals for it.

#include "cli/chat/line_source.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/os/terminal.h"
#include "base/utf8.h"
#include "cli/chat/own_editor/keys.h"
#include "cli/chat/own_editor/line_view.h"
#include "cli/interrupt.h"

namespace minnow::cli {
namespace {

/// Valid UTF-8, with a cursor between two of its characters.
struct Line {
  std::string text;
  size_t cursor = 0;

  [[nodiscard]] size_t left() const {
    if (cursor == 0) return 0;
    size_t at = cursor - 1;
    while (at > 0 && continues_character(text[at])) --at;
    return at;
  }
  [[nodiscard]] size_t right() const {
    if (cursor == text.size()) return cursor;
    return cursor + first_char(std::string_view(text).substr(cursor)).bytes;
  }
  [[nodiscard]] size_t word_left() const {
    const std::string_view before = std::string_view(text).substr(0, cursor);
    return before.substr(0, before.find_last_not_of(" \t\n") + 1).find_last_of(" \t\n") + 1;
  }
  [[nodiscard]] size_t word_right() const {
    return std::min(text.find_first_of(" \t\n", text.find_first_not_of(" \t\n", cursor)),
                    text.size());
  }

  void insert(std::string_view more) {
    text.insert(cursor, more);
    cursor += more.size();
  }
  void erase(size_t from, size_t to) {
    text.erase(from, to - from);
    cursor = from;
  }

  void edit(const Key& key) {
    switch (key.action) {
      case Action::kInsert: return insert(key.text);
      case Action::kLeft: cursor = left(); return;
      case Action::kRight: cursor = right(); return;
      case Action::kWordLeft: cursor = word_left(); return;
      case Action::kWordRight: cursor = word_right(); return;
      case Action::kHome: cursor = 0; return;
      case Action::kEnd: cursor = text.size(); return;
      case Action::kBackspace: return erase(left(), cursor);
      case Action::kDelete:
      case Action::kDeleteOrEnd: return erase(cursor, right());
      case Action::kDeleteWord: return erase(word_left(), cursor);
      case Action::kDeleteToStart: return erase(0, cursor);
      case Action::kDeleteToEnd: return erase(cursor, text.size());
      default: return;
    }
  }
};

class OwnEditor final : public LineSource {
 public:
  explicit OwnEditor(LineEditor::Completer completer) : completer_(std::move(completer)) {}

  std::optional<std::string> read_line(std::string_view prompt) override {
    const os::RawKeys raw;
    LineView view(prompt);
    Line line;
    std::string unsent;  // The new line, while an old one is shown.
    for (size_t place = history_.size();;) {
      view.show(line.text, line.cursor);
      const Key key = read_key();
      if (key.action == Action::kInterrupt) interruption().cancel();
      if (key.action == Action::kEndOfInput || interruption().cancelled() ||
          (key.action == Action::kDeleteOrEnd && line.text.empty())) {
        view.leave(line.text);
        return std::nullopt;
      }
      if (key.action == Action::kEnter) break;
      if (key.action == Action::kTab) complete(line, view);
      if ((key.action == Action::kOlder && place > 0) ||
          (key.action == Action::kNewer && place < history_.size())) {
        if (place == history_.size()) unsent = line.text;
        place = key.action == Action::kOlder ? place - 1 : place + 1;
        line.text = place < history_.size() ? history_[place] : unsent;
        line.cursor = line.text.size();
      }
      line.edit(key);
    }
    view.leave(line.text);
    remember(line.text);
    return line.text;
  }

 private:
  void complete(Line& line, LineView& view) const {
    if (!completer_) return line.insert("\t");
    const Completion completion =
        complete_line(completer_, std::string_view(line.text).substr(0, line.cursor));
    line.insert(completion.addition);
    if (!completion.listing.empty()) view.leave(line.text, completion.listing + "\r\n");
  }

  void remember(const std::string& text) {
    if (text.empty() || (!history_.empty() && history_.back() == text)) return;
    history_.push_back(text);
    if (std::ssize(history_) > kHistorySize) history_.pop_front();
  }

  LineEditor::Completer completer_;
  std::deque<std::string> history_;
};

}  // namespace

std::unique_ptr<LineSource> open_line_source(LineEditor::Completer completer) {
  return std::make_unique<OwnEditor>(std::move(completer));
}

}  // namespace minnow::cli
