#include "cli/chat/line_editor.h"

#include <string_view>

#include "base/ascii.h"
#include "cli/chat/line_source.h"
#include "cli/interrupt.h"

namespace minnow::cli {
namespace {

constexpr std::string_view kFence = R"(""")";

bool is_open_block(std::string_view text) {
  text = trimmed(text);
  return text.starts_with(kFence) && text.find(kFence, kFence.size()) == std::string_view::npos;
}

std::string without_fences(const std::string& message) {
  std::string_view text = trimmed(message);
  if (text.size() < 2 * kFence.size() || !text.starts_with(kFence) || !text.ends_with(kFence)) {
    return message;
  }
  text = text.substr(kFence.size(), text.size() - 2 * kFence.size());
  if (text.starts_with('\n')) text.remove_prefix(1);
  if (text.ends_with('\n')) text.remove_suffix(1);
  return std::string(text);
}

}  // namespace

LineEditor::LineEditor(Completer completer) : lines_(open_line_source(std::move(completer))) {}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read_message() {
  std::string message;
  for (std::string_view prompt = ">>> ";; prompt = "... ") {
    const std::optional<std::string> line = lines_->read_line(prompt);
    if (!line) {
      const bool abandoned = interruption().cancelled() || !message.empty();
      return abandoned ? std::optional<std::string>("") : std::nullopt;
    }
    message += *line;
    if (!is_open_block(message)) {
      if (!message.ends_with('\\')) return without_fences(message);
      message.pop_back();
    }
    message += '\n';
  }
}

}  // namespace minnow::cli
