#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>

#include "base/decimal.h"
#include "base/utf8.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace minnow::text::jinja {
namespace {

Value default_filter(const Value& self, const Arguments& arguments) {
  const bool missing =
      arguments.optional(1, "boolean").truth() ? !self.truth() : self.is_undefined();
  return missing ? arguments.optional(0, "default_value", Text()) : self;
}

Value string(const Value& self, const Arguments& /*arguments*/) { return to_text(self); }

Value trim(const Value& self, const Arguments& arguments) {
  return strip(to_text(self), arguments.optional(0, "chars"), Ends::kBoth);
}

template <LetterCase kCase>
Value case_filter(const Value& self, const Arguments& /*arguments*/) {
  return change_case(to_text(self), kCase);
}

Value replace_filter(const Value& self, const Arguments& arguments) {
  const Value count = arguments.optional(2, "count");
  return replace(to_text(self), to_text(arguments.required(0, "old")),
                 to_text(arguments.required(1, "new")), count.is_absent() ? -1 : count.integer());
}

Value format(const Value& self, const Arguments& arguments) {
  if (!arguments.named.empty()) return percent_format(to_text(self), arguments.named);
  return percent_format(to_text(self), {arguments.positional, Value::Kind::kTuple});
}

/// A string stands for itself, and a number for that many spaces.
Text indentation(const Value& width) {
  return width.is_text() ? width.text() : repeat(Text(" "), width.integer());
}

Value indent(const Value& self, const Arguments& arguments) {
  const Text margin = indentation(arguments.optional(0, "width", int64_t{4}));
  const bool first = arguments.optional(1, "first").truth();
  const bool blank = arguments.optional(2, "blank").truth();
  const Text newline("\n");
  Items lines = split_lines(self.text() + newline, false);
  for (Value& line : lines) {
    if (&line == lines.data() ? first : blank || line.truth()) line = margin + line.text();
  }
  return join(lines, newline);
}

Value escape(const Value& self, const Arguments& /*arguments*/) {
  return map_characters(to_text(self), [](char32_t code, std::string& out) {
    switch (code) {
      case '&': out += "&amp;"; break;
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      case '"': out += "&#34;"; break;
      case '\'': out += "&#39;"; break;
      default: append_utf8(out, code);
    }
  });
}

Value wordcount(const Value& self, const Arguments& /*arguments*/) {
  const Text words = map_characters(to_text(self), [](char32_t code, std::string& out) {
    out += is_letter(code) || is_digit(code) || code == '_' ? 'w' : ' ';
  });
  return Value::count(split(words, {}, -1).size());
}

Value truncate(const Value& self, const Arguments& arguments) {
  const int64_t limit = arguments.optional(0, "length", int64_t{255}).integer();
  const Text end = arguments.optional(2, "end", Text("...")).text();
  if (limit < static_cast<int64_t>(length(end))) fail("truncate's length is too small");
  const int64_t excess = static_cast<int64_t>(length(self)) - limit;
  if (excess <= arguments.optional(3, "leeway", int64_t{5}).integer()) return self;
  Text kept = self.text().part(0, character_offset(self.text().view(), limit - length(end)));
  if (!arguments.optional(1, "killwords").truth()) {
    kept = kept.part(0, std::min(kept.view().rfind(' '), kept.size()));
  }
  return kept + end;
}

/// transformers' own filter, whose parameters are those of json.dumps.
Value tojson(const Value& self, const Arguments& arguments) {
  JsonStyle style;
  style.ensure_ascii = arguments.optional(0, "ensure_ascii").truth();
  style.sort_keys = arguments.optional(3, "sort_keys").truth();
  if (const Value width = arguments.optional(1, "indent"); !width.is_absent()) {
    style.indent = indentation(width);
    style.item_separator = Text(",");
  }
  if (const Value separators = arguments.optional(2, "separators"); !separators.is_absent()) {
    style.item_separator = get_item(separators, int64_t{0}).text();
    style.key_separator = get_item(separators, int64_t{1}).text();
  }
  return to_json(self, style);
}

/// The whole of `text` as a number, apart from white space around it.
template <typename Number, typename... Base>
std::optional<Number> parse_number(const Text& text, Base... base) {
  std::string_view digits = strip(text, {}, Ends::kBoth).view();
  StepBudget::spend_bytes(digits.size());
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number number{};
  const char* begin = digits.data();
  const char* end = begin + digits.size();
  const auto [stop, error] = from_decimal(begin, end, number, base...);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<double> as_float(const Value& value) {
  if (value.is_text()) return parse_number<double>(value.text());
  if (value.is_number() || value.is_undefined()) return value.number();
  return std::nullopt;
}

Value float_filter(const Value& self, const Arguments& arguments) {
  const std::optional<double> number = as_float(self);
  return number ? *number : arguments.optional(0, "default", 0.0);
}

Value int_filter(const Value& self, const Arguments& arguments) {
  if (self.is_integral()) return self.integer();
  const int64_t base = arguments.optional(1, "base", int64_t{10}).integer();
  if (self.is_text() && base >= 2 && base <= 36) {
    if (const auto whole = parse_number<int64_t>(self.text(), static_cast<int>(base)))
      return *whole;
  }
  const std::optional<double> number = as_float(self);
  if (number && std::isfinite(*number)) return truncate_to_integer(*number);
  return arguments.optional(0, "default", int64_t{0});
}

Value abs(const Value& self, const Arguments& /*arguments*/) {
  return apply_operator(Operator::kMultiply, self, int64_t{std::signbit(self.number()) ? -1 : 1});
}

Value round(const Value& self, const Arguments& arguments) {
  const int64_t places =
      std::clamp<int64_t>(arguments.optional(0, "precision", int64_t{0}).integer(), -300, 300);
  const Text method = arguments.optional(1, "method", Text("common")).text();
  const double scale = std::pow(10.0, static_cast<double>(places));
  if (method.view() == "ceil") return std::ceil(self.number() * scale) / scale;
  if (method.view() == "floor") return std::floor(self.number() * scale) / scale;
  if (places < 0) {
    const double rounded = std::nearbyint(self.number() * scale) * std::pow(10.0, -places);
    return self.is_integral() ? Value(truncate_to_integer(rounded)) : rounded;
  }
  if (self.is_integral()) return self.integer();
  // Printing rounds the exact value, as Python does; scaling first would round twice.
  return *parse_number<double>(Text(fmt::format("{:.{}f}", self.number(), places)));
}

Value attr(const Value& self, const Arguments& arguments) {
  const Text& name = arguments.required(0, "name").text();
  const bool only_an_item = self.is_dict() && find_method(self, name.view()) == nullptr;
  return only_an_item ? Value::undefined(name) : get_attribute(self, name);
}

constexpr auto kFilters = std::to_array<NamedBuiltin>({
    {"abs", abs},
    {"attr", attr},
    {"capitalize", case_filter<LetterCase::kCapitalize>},
    {"d", default_filter},
    {"default", default_filter},
    {"e", escape},
    {"escape", escape},
    {"float", float_filter},
    {"forceescape", escape},
    {"format", format},
    {"indent", indent},
    {"int", int_filter},
    {"lower", case_filter<LetterCase::kLower>},
    {"replace", replace_filter},
    {"round", round},
    {"safe", string},
    {"string", string},
    {"title", case_filter<LetterCase::kJinjaTitle>},
    {"tojson", tojson},
    {"trim", trim},
    {"truncate", truncate},
    {"upper", case_filter<LetterCase::kUpper>},
    {"wordcount", wordcount},
});

}  // namespace

Value apply_filter(std::string_view name, const Value& self, const Arguments& arguments) {
  Builtin filter = find_builtin(kFilters, name);
  if (filter == nullptr) filter = find_sequence_filter(name);
  if (filter == nullptr) fail("there is no filter named '{}'", name);
  return filter(self, arguments);
}

}  // namespace minnow::text::jinja
