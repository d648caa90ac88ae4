#include <algorithm>
#include <array>

#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace minnow::text::jinja {
namespace {

template <Ends kEnds>
Value strip_method(const Value& self, const Arguments& arguments) {
  return strip(self.text(), arguments.optional(0, "chars"), kEnds);
}

template <LetterCase kCase>
Value case_method(const Value& self, const Arguments& /*arguments*/) {
  return change_case(self.text(), kCase);
}

template <Items (*kSplit)(const Text&, const Value&, int64_t)>
Value split_method(const Value& self, const Arguments& arguments) {
  return kSplit(self.text(), arguments.optional(0, "sep"),
                arguments.optional(1, "maxsplit", int64_t{-1}).integer());
}

Value splitlines(const Value& self, const Arguments& arguments) {
  return split_lines(self.text(), arguments.optional(0, "keepends").truth());
}

/// The part of `self` that a search's `start` and `end` arguments select.
Text searched_part(const Value& self, const Arguments& arguments) {
  if (arguments.positional.size() < 2) return self.text();
  return get_slice(self, arguments.positional[1], arguments.optional(2, "end", Value::none()),
                   Value::none())
      .text();
}

bool has_affix(const Text& text, const Text& affix, Ends end) {
  return affix.size() <= text.size() &&
         has_text_at(text, end == Ends::kLeft ? 0 : text.size() - affix.size(), affix);
}

template <Ends kEnd>
Value affix_method(const Value& self, const Arguments& arguments) {
  const Text text = searched_part(self, arguments);
  const Value& given = arguments.required(0, "affix");
  for (const Value& affix : given.has_items() ? given.items() : Items{given}) {
    if (has_affix(text, affix.text(), kEnd)) return true;
  }
  return false;
}

template <Ends kEnd>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const Text& affix = arguments.required(0, "affix").text();
  if (!has_affix(text, affix, kEnd)) return self;
  return kEnd == Ends::kLeft ? text.from(affix.size()) : text.part(0, text.size() - affix.size());
}

size_t search(const Text& text, const Text& needle, Ends from) {
  return from == Ends::kLeft ? find_text(text, needle) : find_last_text(text, needle);
}

template <Ends kFrom>
Value find_position(const Value& self, const Arguments& arguments) {
  const Text part = searched_part(self, arguments);
  const size_t at = search(part, arguments.required(0, "sub").text(), kFrom);
  if (at == kNowhere) return int64_t{-1};
  const std::string_view whole = self.text().view();
  return Value::count(count_characters(whole.substr(0, part.view().data() - whole.data() + at)));
}

template <Ends kFrom>
Value require_position(const Value& self, const Arguments& arguments) {
  Value position = find_position<kFrom>(self, arguments);
  if (position.integer() < 0) fail("the substring was not found");
  return position;
}

template <Ends kFrom>
Value partition(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const Text& separator = arguments.required(0, "sep").text();
  size_t begin = search(text, separator, kFrom);
  size_t end = begin + separator.size();
  if (begin == kNowhere) begin = end = kFrom == Ends::kLeft ? text.size() : 0;
  return {Items{text.part(0, begin), text.part(begin, end), text.from(end)}, Value::Kind::kTuple};
}

Value count_text(const Value& self, const Arguments& arguments) {
  const Text part = searched_part(self, arguments);
  const Text& needle = arguments.required(0, "sub").text();
  return Value::count(needle.empty() ? length(part) + 1 : split(part, needle, -1).size() - 1);
}

Value replace_method(const Value& self, const Arguments& arguments) {
  return replace(self.text(), arguments.required(0, "old").text(),
                 arguments.required(1, "new").text(),
                 arguments.optional(2, "count", int64_t{-1}).integer());
}

Value join_method(const Value& self, const Arguments& arguments) {
  return join(iterate(arguments.required(0, "iterable")), self.text());
}

Value format_method(const Value& self, const Arguments& arguments) {
  return brace_format(self.text(), arguments);
}

template <Ends kPadded>
Value justify(const Value& self, const Arguments& arguments) {
  const auto size = static_cast<int64_t>(length(self));
  const Text padding = repeat(arguments.optional(1, "fillchar", Text(" ")).text(),
                              std::max(arguments.required(0, "width").integer(), size) - size);
  return kPadded == Ends::kLeft ? padding + self.text() : self.text() + padding;
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_digit(code); }

template <bool (*kTest)(char32_t)>
Value all_characters(const Value& self, const Arguments& /*arguments*/) {
  return self.truth() &&
         !any_character(self.text().view(), [](char32_t code) { return !kTest(code); });
}

template <bool (*kWanted)(char32_t), bool (*kOther)(char32_t)>
Value in_one_case(const Value& self, const Arguments& /*arguments*/) {
  const std::string_view text = self.text().view();
  return any_character(text, [](char32_t code) { return kWanted(code); }) &&
         !any_character(text, [](char32_t code) { return kOther(code); });
}

Value dict_get(const Value& self, const Arguments& arguments) {
  const Value* value = find_entry(self.entries(), arguments.required(0, "key"));
  return value != nullptr ? *value : arguments.optional(1, "default", Value::none());
}

Value dict_items(const Value& self, const Arguments& /*arguments*/) {
  return entry_pairs(self.entries());
}

Value dict_keys(const Value& self, const Arguments& /*arguments*/) { return iterate(self); }

Value dict_values(const Value& self, const Arguments& /*arguments*/) {
  Items values;
  for (const auto& entry : self.entries()) values.push_back(entry.second);
  return values;
}

Value copy(const Value& self, const Arguments& /*arguments*/) { return self; }

Value list_count(const Value& self, const Arguments& arguments) {
  const Value& wanted = arguments.required(0, "value");
  return Value::count(std::count_if(self.items().begin(), self.items().end(),
                                    [&](const Value& item) { return equal(item, wanted); }));
}

Value list_index(const Value& self, const Arguments& arguments) {
  for (size_t i = 0; i < self.items().size(); ++i) {
    if (equal(self.items()[i], arguments.required(0, "value"))) return Value::count(i);
  }
  fail("the value is not in the list");
}

constexpr auto kTextMethods = std::to_array<NamedBuiltin>({
    {"capitalize", case_method<LetterCase::kCapitalize>},
    {"count", count_text},
    {"endswith", affix_method<Ends::kRight>},
    {"find", find_position<Ends::kLeft>},
    {"format", format_method},
    {"index", require_position<Ends::kLeft>},
    {"isalnum", all_characters<is_alphanumeric>},
    {"isalpha", all_characters<is_letter>},
    {"isdigit", all_characters<is_digit>},
    {"islower", in_one_case<is_lower, is_upper>},
    {"isspace", all_characters<is_space>},
    {"isupper", in_one_case<is_upper, is_lower>},
    {"join", join_method},
    {"ljust", justify<Ends::kRight>},
    {"lower", case_method<LetterCase::kLower>},
    {"lstrip", strip_method<Ends::kLeft>},
    {"partition", partition<Ends::kLeft>},
    {"removeprefix", remove_affix<Ends::kLeft>},
    {"removesuffix", remove_affix<Ends::kRight>},
    {"replace", replace_method},
    {"rfind", find_position<Ends::kRight>},
    {"rindex", require_position<Ends::kRight>},
    {"rjust", justify<Ends::kLeft>},
    {"rpartition", partition<Ends::kRight>},
    {"rsplit", split_method<split_from_right>},
    {"rstrip", strip_method<Ends::kRight>},
    {"split", split_method<split>},
    {"splitlines", splitlines},
    {"startswith", affix_method<Ends::kLeft>},
    {"strip", strip_method<Ends::kBoth>},
    {"title", case_method<LetterCase::kTitle>},
    {"upper", case_method<LetterCase::kUpper>},
});

constexpr auto kDictMethods = std::to_array<NamedBuiltin>({
    {"copy", copy},
    {"get", dict_get},
    {"items", dict_items},
    {"keys", dict_keys},
    {"values", dict_values},
});

constexpr auto kListMethods = std::to_array<NamedBuiltin>({
    {"copy", copy},
    {"count", list_count},
    {"index", list_index},
});

}  // namespace

Builtin find_method(const Value& self, std::string_view name) {
  if (self.is_text()) return find_builtin(kTextMethods, name);
  if (self.is_dict()) return find_builtin(kDictMethods, name);
  return self.is_list_or_tuple() ? find_builtin(kListMethods, name) : nullptr;
}

}  // namespace minnow::text::jinja
