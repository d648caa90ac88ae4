#include "text/output/tool_call_parser.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/ascii.h"
#include "text/output/tool_call_reader.h"

namespace minnow::text {
namespace {

constexpr size_t kMaxOpeningBytes = 512;  // A tool's name, its framing and some white space.

bool is_blank(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

enum class Match : uint8_t { kNo, kSoFar, kYes };

/// Whether the text is the pieces, with any white space between them.
Match match(std::string_view text, std::initializer_list<std::string_view> pieces) {
  for (const std::string_view piece : pieces) {
    text = trimmed_start(text);
    if (!text.starts_with(piece)) return piece.starts_with(text) ? Match::kSoFar : Match::kNo;
    text.remove_prefix(piece.size());
  }
  return Match::kYes;
}

/// Whether the text opens a call that has no <tool_call>.
Match match_untagged(std::string_view text, const Toolbox& toolbox) {
  if ((text[0] != '{' && text[0] != '<') || text.size() > kMaxOpeningBytes) return Match::kNo;
  Match best = match(text, {"{", R"("arguments")"});
  for (const Tool& tool : toolbox.tools) {
    best = std::max(best, match(text, {"{", R"("name")", ":", "\"", tool.name, "\""}));
    for (const std::string_view next : {kParameterOpen, kFunctionClose, toolbox.form->close}) {
      best = std::max(best, match(text, {kFunctionOpen, tool.name, ">", next}));
    }
  }
  return best;
}

/// Without `closing` at its end, or the start of it.
std::string_view before_closing(std::string_view text, std::string_view closing) {
  while (!text.ends_with(closing)) closing.remove_suffix(1);
  return text.substr(0, text.size() - closing.size());
}

}  // namespace

ToolCallParser::ToolCallParser(std::shared_ptr<const Toolbox> toolbox)
    : toolbox_(std::move(toolbox)), state_(is_bare() ? State::kStart : State::kText) {}

const CallForm& ToolCallParser::form() const { return *toolbox_->form; }

bool ToolCallParser::is_bare() const { return toolbox_ && form().open.empty(); }

// Going byte by byte is what makes the cuts of the stream irrelevant.
ParsedText ToolCallParser::push(std::string_view text) {
  if (!toolbox_) return {.content = std::string(text)};
  ParsedText out;
  for (const char byte : text) read(byte, out);
  return out;
}

ParsedText ToolCallParser::finish(bool cut_short) {
  ParsedText out;
  if (state_ == State::kEnclosed) end_body(body(), out);
  if (state_ == State::kInTags && !cut_short) {
    const bool closed = held_.ends_with(form().close);
    const std::string text =
        std::string(before_closing(body(), form().close)).append(in_value_ ? "" : kFunctionClose);
    if (end_body(text, out) && closed) end_wrapper(out);
  }
  if (pending_.may_close && form().close.starts_with(held_))
    pending_.text += std::exchange(held_, {});
  if (held_.empty()) settle(pending_.is_tagged, out);
  give_up(0, out);
  if (!after_call_) out.content += std::exchange(gap_, {});
  return out;
}

void ToolCallParser::read(char byte, ParsedText& out) {
  held_ += byte;
  switch (state_) {
    case State::kStart: return read_start(byte, out);
    case State::kText: return read_text(out);
    case State::kInName: return read_name(out);
    case State::kEnclosed: return read_enclosed(out);
    case State::kInJson: return read_json(byte, out);
    case State::kInTags: return read_tags(out);
    case State::kOpened:
      if (byte == '{' || byte == '[') {
        begin(State::kInJson, out);
      } else if (byte == '<' && form().may_lack_tag) {
        begin(State::kInTags, out);
      } else if (!is_blank(byte)) {
        give_up(0, out);
      }
  }
}

void ToolCallParser::read_start(char byte, ParsedText& out) {
  if (byte == '{') return begin(State::kInJson, out);
  if (byte == ';' && after_call_) return held_.clear();
  if (!is_blank(byte)) state_ = State::kText;
  release(std::exchange(held_, {}), out);
}

void ToolCallParser::read_text(ParsedText& out) {
  if (is_bare()) return release(std::exchange(held_, {}), out);
  if (form().needs_open()) return read_opening(out);
  if (!pending_.calls.empty() && is_blank(held_[0])) {
    pending_.text += std::exchange(held_, {});
  } else if (pending_.may_close && form().close.starts_with(held_)) {
    if (held_ == form().close) end_wrapper(out);
  } else if (form().open.starts_with(held_)) {
    if (held_ == form().open) begin(State::kOpened, out);
  } else if (const Match untagged = match_untagged(held_, *toolbox_); untagged == Match::kNo) {
    give_up(held_.size() - 1, out);
  } else if (untagged == Match::kYes) {
    begin(held_[0] == '{' ? State::kInJson : State::kInTags, out);
    if (state_ == State::kInTags) read_tags(out);
  }
}

void ToolCallParser::read_opening(ParsedText& out) {
  if (!form().open.starts_with(held_)) return give_up(held_.size() - 1, out);
  if (held_ != form().open) return;
  if (!form().close.empty()) return begin(State::kEnclosed, out);
  begin(form().after_name.empty() ? State::kOpened : State::kInName, out);
}

void ToolCallParser::read_name(ParsedText& out) {
  if (held_.ends_with(form().after_name)) {
    begin(State::kOpened, out);
  } else if (held_.ends_with(form().open)) {
    give_up(form().open.size(), out);
  } else if (held_.size() > kMaxOpeningBytes) {
    give_up(0, out);
  }
}

void ToolCallParser::read_enclosed(ParsedText& out) {
  const bool closes = held_.ends_with(form().close);
  if (!closes && !held_.ends_with(form().open)) return;
  const size_t tag = (closes ? form().close : form().open).size();
  const std::string_view inside = body().substr(0, body().size() - tag);
  if (ends_inside_string(inside, *toolbox_)) return;
  if (closes) {
    end_body(inside, out);
  } else {
    give_up(tag, out);
  }
}

void ToolCallParser::read_json(char byte, ParsedText& out) {
  if (std::exchange(escaped_, false)) return;
  if (byte == '"') in_value_ = !in_value_;
  if (byte == (in_value_ ? '\n' : '<')) return give_up(1, out);  // It cannot be JSON.
  if (in_value_) {
    escaped_ = byte == '\\';
  } else if (byte == '{' || byte == '[') {
    ++depth_;
  } else if ((byte == '}' || byte == ']') && --depth_ == 0) {
    end_body(body(), out);
  }
}

void ToolCallParser::read_tags(ParsedText& out) {
  if (held_.ends_with(kParameterOpen)) in_value_ = true;
  if (held_.ends_with(kParameterClose)) in_value_ = false;
  quotes_call_ = in_value_ && (quotes_call_ || held_.ends_with(kFunctionOpen));
  if (held_.ends_with(form().open) && !(opened_ && in_value_)) {
    give_up(form().open.size(), out);
  } else if (held_.ends_with(kFunctionClose) && !in_value_) {
    end_body(body(), out);
  } else if (held_.ends_with(form().close) && !quotes_call_) {
    // Either </function> or the last </parameter> is missing, or else this is part of a value.
    std::string text(trimmed_end(before_closing(body(), form().close)));
    if (!in_value_) text += kFunctionClose;
    if (text.ends_with(kFunctionClose) && end_body(text, out)) end_wrapper(out);
  }
}

void ToolCallParser::begin(State state, ParsedText& out) {
  if (!pending_.calls.empty() && !pending_.is_tagged) settle(false, out);
  pending_.may_close = false;
  state_ = state;
  opened_ |= state == State::kOpened;
  in_value_ = escaped_ = quotes_call_ = false;
  depth_ = 1;
}

std::string_view ToolCallParser::body() const {
  return std::string_view(held_).substr(held_.starts_with(form().open) ? form().open.size() : 0);
}

// False if the body holds no call, which makes what is held content.
bool ToolCallParser::end_body(std::string_view body, ParsedText& out) {
  const std::vector<ToolCall> calls = read_calls(body, *toolbox_);
  if (calls.empty()) {
    give_up(0, out);
    return false;
  }
  pending_.calls.insert(pending_.calls.end(), calls.begin(), calls.end());
  pending_.text += std::exchange(held_, {});
  pending_.is_tagged = opened_;
  pending_.may_close = true;
  state_ = is_bare() ? State::kStart : State::kText;
  if (!form().may_lack_tag) settle(true, out);
  return true;
}

void ToolCallParser::end_wrapper(ParsedText& out) {
  pending_.text += std::exchange(held_, {});
  pending_.is_tagged = true;
  pending_.may_close = false;
  if (std::exchange(opened_, false) || !has_content_) settle(true, out);
}

// What is held is prose, except that its last `reread` bytes may begin something else.
void ToolCallParser::give_up(size_t reread, ParsedText& out) {
  settle(pending_.is_tagged && !has_content_ && pending_.text.ends_with('\n'), out);
  state_ = State::kText;
  opened_ = false;
  const std::string held = std::exchange(held_, {});
  release(std::string_view(held).substr(0, held.size() - reread), out);
  for (const char byte : std::string_view(held).substr(held.size() - reread)) read(byte, out);
}

void ToolCallParser::settle(bool as_calls, ParsedText& out) {
  const Pending pending = std::exchange(pending_, {});
  if (!as_calls) return release(pending.text, out);
  out.calls.insert(out.calls.end(), pending.calls.begin(), pending.calls.end());
  if (!has_content_) gap_.clear();
  after_call_ = true;
}

void ToolCallParser::release(std::string_view text, ParsedText& out) {
  for (const char byte : text) {
    if (!is_blank(byte)) {
      out.content += std::exchange(gap_, {}) + byte;
      has_content_ = true;
      after_call_ = false;
    } else if (!after_call_) {
      gap_ += byte;
    }
  }
}

}  // namespace minnow::text
