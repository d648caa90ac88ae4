#include "text/output/tool_call_parser.h"

#include <utility>

#include "text/output/tool_call_reader.h"

namespace minnow::text {
namespace {

bool is_blank(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

}  // namespace

ToolCallParser::ToolCallParser(std::shared_ptr<const Toolbox> toolbox)
    : toolbox_(std::move(toolbox)), state_(is_bare() ? State::kStart : State::kText) {}

bool ToolCallParser::is_bare() const { return toolbox_ && toolbox_->form == CallForm::kBareJson; }

// Going byte by byte is what makes the cuts of the stream irrelevant.
ParsedText ToolCallParser::push(std::string_view text) {
  if (!toolbox_) return {.content = std::string(text)};
  ParsedText out;
  for (const char byte : text) read(byte, out);
  return out;
}

ParsedText ToolCallParser::finish(bool cut_short) {
  ParsedText out;
  if (!is_bare() && (state_ == State::kInJson || state_ == State::kInTags)) {
    std::string body(tagged_body());
    const bool unclosed =
        state_ == State::kInTags && body.find(kFunctionClose) == std::string::npos;
    if (unclosed && !cut_short) body += kFunctionClose;
    end_call(body, out);
  }
  release(held_.size(), out);
  if (!after_call_) out.content += std::exchange(gap_, {});
  return out;
}

void ToolCallParser::read(char byte, ParsedText& out) {
  held_ += byte;
  switch (state_) {
    case State::kStart: return read_start(byte, out);
    case State::kText: return read_text(out);
    case State::kInJson: return read_json(byte, out);
    case State::kInTags: return read_tags(out);
    case State::kOpened:
      if (byte == '{' || byte == '[') {
        state_ = State::kInJson;
      } else if (byte == '<') {
        state_ = State::kInTags;
      } else if (!is_blank(byte)) {
        state_ = State::kText;
        release(held_.size(), out);
      }
  }
}

void ToolCallParser::read_start(char byte, ParsedText& out) {
  if (byte == '{') {
    state_ = State::kInJson;
    depth_ = 1;
    return;
  }
  if (byte == ';' && after_call_) return held_.clear();
  if (!is_blank(byte)) state_ = State::kText;
  release(held_.size(), out);
}

void ToolCallParser::read_text(ParsedText& out) {
  if (is_bare()) return release(held_.size(), out);
  if (!kCallOpen.starts_with(held_)) release(held_.size() - (held_.back() == '<' ? 1 : 0), out);
  if (held_ == kCallOpen) state_ = State::kOpened;
}

void ToolCallParser::read_json(char byte, ParsedText& out) {
  if (std::exchange(escaped_, false)) return;
  if (byte == '"') in_value_ = !in_value_;
  if (in_value_) {
    escaped_ = byte == '\\';
  } else if (is_bare()) {
    depth_ += static_cast<int>(byte == '{') - static_cast<int>(byte == '}');
    if (depth_ == 0) end_call(held_, out);
  } else if (held_.ends_with(kCallClose)) {
    end_call(tagged_body(), out);
  }
}

void ToolCallParser::read_tags(ParsedText& out) {
  if (held_.ends_with(kParameterOpen)) in_value_ = true;
  if (held_.ends_with(kParameterClose)) in_value_ = false;
  if (!in_value_ && held_.ends_with(kCallClose)) end_call(tagged_body(), out);
}

// What the tags hold. The closing one may be unfinished, or missing.
std::string_view ToolCallParser::tagged_body() const {
  const std::string_view body = std::string_view(held_).substr(kCallOpen.size());
  std::string_view closing = kCallClose;
  while (!body.ends_with(closing)) closing.remove_suffix(1);
  return body.substr(0, body.size() - closing.size());
}

void ToolCallParser::end_call(std::string_view body, ParsedText& out) {
  const std::vector<ToolCall> calls = read_calls(body, *toolbox_);
  state_ = is_bare() && !calls.empty() ? State::kStart : State::kText;
  if (calls.empty()) return release(held_.size(), out);
  out.calls.insert(out.calls.end(), calls.begin(), calls.end());
  held_.clear();
  if (!has_content_) gap_.clear();
  after_call_ = true;
}

void ToolCallParser::release(size_t bytes, ParsedText& out) {
  for (const char byte : std::string_view(held_).substr(0, bytes)) {
    if (!is_blank(byte)) {
      out.content += std::exchange(gap_, {}) + byte;
      has_content_ = true;
      after_call_ = false;
    } else if (!after_call_) {
      gap_ += byte;
    }
  }
  held_.erase(0, bytes);
}

}  // namespace minnow::text
