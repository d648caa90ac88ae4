#include <algorithm>
#include <charconv>
#include <string>

#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace minnow::text::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kMaxWidthDigits = 3;

/// Applies a specification of Python's format(), whose language fmt shares.
Text apply_specification(const Value& value, std::string_view specification) {
  if (specification.empty()) return to_text(value);
  size_t digits = 0;
  for (const char byte : specification) {
    digits = kDigits.find(byte) != kNowhere ? digits + 1 : 0;
    if (digits > kMaxWidthDigits) fail("the format '{}' is too wide", specification);
  }
  const std::string pattern = fmt::format("{{:{}}}", specification);
  const bool wants_float = std::string_view("eEfFgG").find(specification.back()) != kNowhere;
  try {
    if (value.is_integral() && !wants_float) {
      return Text(fmt::format(fmt::runtime(pattern), value.integer()));
    }
    if (value.is_number()) return Text(fmt::format(fmt::runtime(pattern), value.number()));
    bool literal = false;
    value.text().for_each_run([&](std::string_view, bool marked) { literal |= marked; });
    return Text(fmt::format(fmt::runtime(pattern), value.text().view()), literal);
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error&) {
    fail("the format '{}' does not suit a value of type {}", specification, value.type_name());
  }
}

/// `flags` is what stands between the percent sign and `conversion`.
Text apply_conversion(const Value& value, std::string flags, char conversion) {
  const bool left = std::erase(flags, '-') > 0;
  if (conversion == 's' || conversion == 'r') {
    const Text text = conversion == 's' ? to_text(value) : to_repr(value);
    return flags.empty() ? text : apply_specification(text, (left ? "<" : ">") + flags);
  }
  if (left) flags.insert(0, "<");
  if (conversion == 'd' || conversion == 'i') {
    return apply_specification(truncate_to_integer(value), flags + 'd');
  }
  return apply_specification(value, flags + conversion);
}

const Value& field_value(std::string_view name, const Arguments& arguments, size_t& next) {
  size_t index = kNowhere;
  if (name.empty()) index = next++;
  std::from_chars(name.data(), name.data() + name.size(), index);
  return arguments.required(index, name);
}

}  // namespace

Text percent_format(const Text& pattern, const Value& values) {
  const Items given = values.kind() == Value::Kind::kTuple ? values.items() : Items{values};
  const std::string_view bytes = pattern.view();
  TextBuilder out;
  size_t used = 0;
  size_t at = 0;
  for (size_t sign = 0; (sign = find_text(pattern, Text("%"), at)) != kNowhere;) {
    out.append(pattern.part(at, sign));
    const bool named = bytes.substr(sign).starts_with("%(");
    const size_t close = named ? bytes.find(')', sign) : sign;
    const size_t end =
        close == kNowhere ? close : bytes.find_first_not_of("0123456789.+- #", close + 1);
    if (end == kNowhere) fail("a % format is incomplete");
    at = end + 1;
    if (bytes[end] == '%') {
      out.append(pattern.part(end, at));
      continue;
    }
    const Value* value = used < given.size() ? &given[used] : nullptr;
    if (named) value = find_entry(values.entries(), bytes.substr(sign + 2, close - sign - 2));
    if (value == nullptr) fail("a % format lacks a value");
    used += named ? 0 : 1;
    out.append(apply_conversion(*value, std::string(bytes.substr(close + 1, end - close - 1)),
                                bytes[end]));
  }
  if (used < given.size() && !values.is_dict()) fail("a % format has too many values");
  out.append(pattern.from(at));
  return out.finish();
}

Text brace_format(const Text& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.view();
  TextBuilder out;
  size_t next = 0;
  size_t at = 0;
  for (size_t open = 0; (open = bytes.find_first_of("{}", at)) != kNowhere;) {
    if (open + 1 < bytes.size() && bytes[open + 1] == bytes[open]) {
      out.append(pattern.part(at, open + 1));
      at = open + 2;
      continue;
    }
    const size_t close = bytes.find('}', open);
    if (close == kNowhere || close == open) fail("a format has an unmatched brace");
    out.append(pattern.part(at, open));
    const std::string_view field = bytes.substr(open + 1, close - open - 1);
    StepBudget::spend_bytes(field.size());
    const size_t colon = std::min(field.find(':'), field.size());
    std::string_view name = field.substr(0, colon);
    const bool repr = name.ends_with("!r");
    if (repr || name.ends_with("!s")) name.remove_suffix(2);
    const Value& value = field_value(name, arguments, next);
    out.append(apply_specification(repr ? to_repr(value) : value,
                                   field.substr(std::min(colon + 1, field.size()))));
    at = close + 1;
  }
  out.append(pattern.from(at));
  return out.finish();
}

}  // namespace minnow::text::jinja
