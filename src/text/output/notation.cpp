#include "text/output/notation.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "text/tokenizer/unicode.h"

namespace minnow::text {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string write_value(const Json& value, const Notation& notation);

/// The items of an array, or the members of an object, without the brackets.
std::string write_contents(const Json& value, const Notation& notation, bool as_keywords) {
  const bool marked = notation.kind == Notation::Kind::kMarked;
  std::string text;
  for (const auto& entry : value.items()) {
    if (!text.empty()) text += marked ? "," : ", ";
    if (value.is_object()) {
      text += marked || as_keywords ? entry.key() : dump_json(entry.key());
      text += marked ? ":" : as_keywords ? "=" : ": ";
    }
    text += write_value(entry.value(), notation);
  }
  return text;
}

std::string write_value(const Json& value, const Notation& notation) {
  if (value.is_array()) return "[" + write_contents(value, notation, false) + "]";
  if (value.is_object()) return "{" + write_contents(value, notation, false) + "}";
  if (value.is_string() && notation.kind == Notation::Kind::kMarked) {
    return fmt::format("{0}{1}{0}", notation.mark, value.get_ref<const std::string&>());
  }
  if (notation.kind == Notation::Kind::kPython && value.is_null()) return "None";
  if (notation.kind == Notation::Kind::kPython && value.is_boolean()) {
    return value.get<bool>() ? "True" : "False";
  }
  return dump_json(value);
}

/// Where the string that opens the text closes. Some templates teach a model to leave quotes
/// unescaped, so one that no punctuation follows, as in 'it's', is part of the string.
size_t find_closing_quote(std::string_view text) {
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == text[0] &&
               trimmed_start(text.substr(at + 1)).substr(0, 1).find_first_of(",:=)]}") == 0) {
      return at;
    }
  }
  return kNowhere;
}

bool starts_with_hex_digits(std::string_view text, size_t count) {
  return text.size() >= count &&
         text.substr(0, count).find_first_not_of("0123456789abcdefABCDEF") == kNowhere;
}

/// The inside of a string of Python's or JSON's, as a JSON string. As in Python, a backslash that
/// begins no escape stands for itself.
std::string as_json_string(std::string_view inside) {
  std::string json = "\"";
  for (size_t at = 0; at < inside.size(); ++at) {
    const char byte = inside[at];
    const std::string_view after = inside.substr(at + 1);
    if (byte == '"' || static_cast<uint8_t>(byte) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else if (byte != '\\') {
      json += byte;
    } else if (after.substr(0, 1).find_first_of("\"\\/bfnrt") == 0 ||
               (after.starts_with('u') && starts_with_hex_digits(after.substr(1), 4))) {
      json += inside.substr(at++, 2);
    } else if (after.starts_with('x') && starts_with_hex_digits(after.substr(1), 2)) {
      json += "\\u00";
      ++at;
    } else if (!after.starts_with('\'')) {
      json += "\\\\";
    }
  }
  return json + '"';
}

std::optional<Json> strict_json(std::string_view text) {
  if (!Json::accept(text)) return std::nullopt;
  try {
    return parse_json(text, "a tool call");
  } catch (const Error&) {
    return std::nullopt;  // It is past the limits.
  }
}

}  // namespace

std::string write_arguments(const Json& arguments, const Notation& notation) {
  if (notation.kind != Notation::Kind::kPython) return write_value(arguments, notation);
  return "(" + write_contents(arguments, notation, true) + ")";
}

std::optional<Json> typed_value(std::string_view text) {
  text = trim_right(trim_left(text));
  if (text == "None") return std::make_optional<Json>(nullptr);
  if (text == "True" || text == "False") return std::make_optional<Json>(text == "True");
  return text.starts_with('"') ? std::nullopt : strict_json(text);
}

bool NotationReader::skip(std::string_view piece) {
  const std::string_view next = trimmed_start(rest_);
  piece = trimmed_start(piece);
  if (!next.starts_with(piece)) return false;
  rest_ = next.substr(piece.size());
  return true;
}

void NotationReader::skip_to(std::string_view piece) {
  if (const size_t at = rest_.find(piece); at != kNowhere) rest_.remove_prefix(at);
}

bool NotationReader::at_end() const { return trimmed_start(rest_).empty(); }

std::optional<Json> NotationReader::arguments() {
  const bool python = notation_.kind == Notation::Kind::kPython;
  if (!skip(python ? "(" : "{")) return std::nullopt;
  return python ? members("=", ")", 1) : members(":", "}", 1);
}

std::optional<Json> NotationReader::value(int depth) {
  if (depth >= kMaxJsonDepth) return std::nullopt;
  if (at_string()) return string();
  if (skip("{")) return members(":", "}", depth + 1);
  if (skip("[")) return items("]", depth + 1);
  if (skip("(")) return items(")", depth + 1);
  return scalar();
}

std::optional<Json> NotationReader::members(std::string_view assign, std::string_view closing,
                                            int depth) {
  Json object = Json::object();
  for (bool more = true; !skip(closing); more = skip(",")) {
    if (!more) return std::nullopt;
    const std::optional<Json> key =
        at_string() ? string() : std::make_optional<Json>(take_until(":=,(){}[]"));
    if (!key || !skip(assign)) return std::nullopt;
    std::optional<Json> member = value(depth);
    if (!member) return std::nullopt;
    object[key->get<std::string>()] = *std::move(member);
  }
  return std::make_optional<Json>(std::move(object));
}

std::optional<Json> NotationReader::items(std::string_view closing, int depth) {
  Json array = Json::array();
  for (bool more = true; !skip(closing); more = skip(",")) {
    std::optional<Json> item = more ? value(depth) : std::nullopt;
    if (!item) return std::nullopt;
    array.push_back(*std::move(item));
  }
  return std::make_optional<Json>(std::move(array));
}

bool NotationReader::at_string() {
  rest_ = trimmed_start(rest_);
  return rest_.starts_with('"') || rest_.starts_with('\'') ||
         (!notation_.mark.empty() && rest_.starts_with(notation_.mark));
}

std::optional<Json> NotationReader::string() {
  const bool marked = !notation_.mark.empty() && rest_.starts_with(notation_.mark);
  const size_t quote = marked ? notation_.mark.size() : 1;
  const size_t end = marked ? rest_.find(notation_.mark, quote) : find_closing_quote(rest_);
  lacks_string_end_ = end == kNowhere;
  if (lacks_string_end_) return std::nullopt;
  const std::string_view inside = rest_.substr(quote, end - quote);
  rest_.remove_prefix(end + quote);
  return marked ? std::make_optional<Json>(inside) : strict_json(as_json_string(inside));
}

// Small models forget the marks around a string. In Python a bare word would be a variable.
std::optional<Json> NotationReader::scalar() {
  const std::string_view word = take_until(",)]}");
  std::optional<Json> typed = typed_value(word);
  if (typed || word.empty() || notation_.kind != Notation::Kind::kMarked) return typed;
  return std::make_optional<Json>(word);
}

std::string_view NotationReader::take_until(std::string_view ends) {
  const std::string_view word = rest_.substr(0, rest_.find_first_of(ends));
  rest_.remove_prefix(word.size());
  return trimmed(word);
}

}  // namespace minnow::text
