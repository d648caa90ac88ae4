#include "text/jinja/printing.h"

#include <cmath>
#include <string>

#include "base/utf8.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace minnow::text::jinja {
namespace {

std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  std::string digits = fmt::format("{}", number);
  if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
  return digits;
}

/// The escapes that Python and JSON share. Returns false if `code` needs none of them.
bool write_short_escape(char32_t code, char quote, std::string& out) {
  char letter = 0;
  if (code == '\\' || code == static_cast<char32_t>(quote)) letter = static_cast<char>(code);
  if (code == '\n') letter = 'n';
  if (code == '\r') letter = 'r';
  if (code == '\t') letter = 't';
  if (letter != 0) out += {'\\', letter};
  return letter != 0;
}

void write_string_repr(const Text& text, TextBuilder& out) {
  const auto holds = [&](char byte) { return text.view().find(byte) != std::string_view::npos; };
  const std::string_view quote = holds('\'') && !holds('"') ? "\"" : "'";
  out.append(quote);
  out.append(map_characters(text, [&](char32_t code, std::string& escaped) {
    if (write_short_escape(code, quote[0], escaped)) return;
    const auto number = static_cast<uint32_t>(code);
    if (is_printable(code)) {
      append_utf8(escaped, code);
    } else if (code < 0x100) {
      escaped += fmt::format("\\x{:02x}", number);
    } else if (code < 0x10000) {
      escaped += fmt::format("\\u{:04x}", number);
    } else {
      escaped += fmt::format("\\U{:08x}", number);
    }
  }));
  out.append(quote);
}

void write_repr(const Value& value, TextBuilder& out);

void write_items_repr(const Value& value, TextBuilder& out) {
  const Items& items = value.items();
  const bool tuple = value.kind() == Value::Kind::kTuple;
  out.append(tuple ? "(" : "[");
  for (const Value& item : items) {
    if (&item != items.data()) out.append(", ");
    write_repr(item, out);
  }
  if (tuple && items.size() == 1) out.append(",");
  out.append(tuple ? ")" : "]");
}

void write_entries_repr(const Entries& entries, TextBuilder& out) {
  out.append("{");
  for (const auto& entry : entries) {
    if (&entry != entries.data()) out.append(", ");
    write_repr(entry.first, out);
    out.append(": ");
    write_repr(entry.second, out);
  }
  out.append("}");
}

void write_repr(const Value& value, TextBuilder& out) {
  switch (value.kind()) {
    case Value::Kind::kUndefined: return out.append("Undefined");
    case Value::Kind::kNone: return out.append("None");
    case Value::Kind::kBool: return out.append(value.truth() ? "True" : "False");
    case Value::Kind::kInteger: return out.append(std::to_string(value.integer()));
    case Value::Kind::kFloat: return out.append(float_repr(value.number()));
    case Value::Kind::kText: return write_string_repr(value.text(), out);
    case Value::Kind::kList:
    case Value::Kind::kTuple:
    case Value::Kind::kGenerator: return write_items_repr(value, out);
    case Value::Kind::kDict: return write_entries_repr(value.entries(), out);
    case Value::Kind::kObject: return out.append("<object>");
  }
}

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  void write(const Value& value) {
    if (value.is_text()) return write_string(value.text());
    if (value.is_dict()) return write_entries(value.entries());
    if (!value.is_list_or_tuple()) return out_.append(scalar(value));
    write_container("[]", value.items().size(), [&](size_t i) { write(value.items()[i]); });
  }

  Text finish() { return out_.finish(); }

 private:
  static std::string scalar(const Value& value) {
    if (value.is_none()) return "null";
    if (value.kind() == Value::Kind::kBool) return value.truth() ? "true" : "false";
    if (value.is_integral()) return std::to_string(value.integer());
    if (!value.is_number()) value.reject("a value that JSON can hold");
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
    return float_repr(value.number());
  }

  void write_character(char32_t code, std::string& escaped) const {
    if (write_short_escape(code, '"', escaped)) return;
    const auto number = static_cast<uint32_t>(code);
    if (code == '\b' || code == '\f') {
      escaped += code == '\b' ? "\\b" : "\\f";
    } else if (code >= 0x20 && (code < 0x7F || !style_.ensure_ascii)) {
      append_utf8(escaped, code);
    } else if (code < 0x10000) {
      escaped += fmt::format("\\u{:04x}", number);
    } else {
      escaped += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (number >> 10), 0xDC00 + number % 1024);
    }
  }

  void write_string(const Text& text) {
    out_.append("\"");
    out_.append(map_characters(
        text, [&](char32_t code, std::string& escaped) { write_character(code, escaped); }));
    out_.append("\"");
  }

  void write_entries(const Entries& entries) {
    Items keys;
    for (const auto& entry : entries) keys.push_back(entry.first);
    const std::vector<size_t> order = style_.sort_keys ? sorted_order(keys) : std::vector<size_t>();
    write_container("{}", entries.size(), [&](size_t i) {
      const auto& [key, value] = entries[style_.sort_keys ? order[i] : i];
      write_string(key.is_text() ? key.text() : Text(scalar(key)));
      out_.append(style_.key_separator);
      write(value);
    });
  }

  void write_container(std::string_view brackets, size_t size,
                       FunctionRef<void(size_t)> write_member) {
    if (size == 0) return out_.append(brackets);
    out_.append(brackets.substr(0, 1));
    ++level_;
    for (size_t i = 0; i < size; ++i) {
      if (i > 0) out_.append(style_.item_separator);
      start_line();
      write_member(i);
    }
    --level_;
    start_line();
    out_.append(brackets.substr(1));
  }

  void start_line() {
    if (!style_.indent) return;
    out_.append("\n");
    for (int i = 0; i < level_; ++i) out_.append(*style_.indent);
  }

  const JsonStyle& style_;
  TextBuilder out_;
  int level_ = 0;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is_text()) return value.text();
  return value.is_undefined() ? Text() : to_repr(value);
}

Text to_repr(const Value& value) {
  TextBuilder out;
  write_repr(value, out);
  return out.finish();
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value);
  return writer.finish();
}

}  // namespace minnow::text::jinja
