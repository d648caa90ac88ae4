#include "server/body.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/json_builder.h"
#include "base/json_value.h"
#include "base/spelling.h"
#include "server/refusal.h"

namespace minnow::server {
namespace {

constexpr size_t kEscapeLength = 6;  // Of \uXXXX.

enum class Surrogate : uint8_t { kNone, kHigh, kLow };

Surrogate surrogate_at(std::string_view text, size_t at) {
  if (at + kEscapeLength > text.size() || text[at] != '\\' || text[at + 1] != 'u') {
    return Surrogate::kNone;
  }
  unsigned code = 0;
  std::from_chars(&text[at + 2], &text[at + 2] + 4, code, 16);
  if (code < 0xD800 || code > 0xDFFF) return Surrogate::kNone;
  return code < 0xDC00 ? Surrogate::kHigh : Surrogate::kLow;
}

// JavaScript writes half of a pair when it cuts a string, and the parser would refuse the body.
// Backslashes stand only in strings, so the strings need not be found.
void mend_lone_surrogates(std::string& text) {
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const Surrogate half = surrogate_at(text, at);
    if (half == Surrogate::kHigh && surrogate_at(text, at + kEscapeLength) == Surrogate::kLow) {
      at += kEscapeLength;
    } else if (half != Surrogate::kNone) {
      text.replace(at, kEscapeLength, "\\ufffd");
    }
  }
}

}  // namespace

Json parse_body(std::string text) {
  mend_lone_surrogates(text);
  Json body;
  try {
    body = build_json(text, {kMaxBodyDepth, kMaxBodyValues, kMaxKeysPerObject, kMaxObjectsPerList},
                      /*ignore_comments=*/false);
  } catch (const JsonTooLarge& excess) {
    throw Refusal(400, fmt::format("the body has more than {} {}", excess.limit, excess.things));
  } catch (const Json::exception& error) {
    std::string_view reason = error.what();
    reason = reason.substr(reason.find("] ") + 2, 200);
    throw Refusal(400, fmt::format("the body is not valid JSON: {}", reason));
  }
  if (body.is_object()) return body;
  throw Refusal(400, fmt::format("the body must be a JSON object, not {}", body.type_name()));
}

Field::Field(const Json* value, std::string name)
    : value_(value == nullptr || value->is_null() ? nullptr : value), name_(std::move(name)) {}

void Field::refuse(std::string_view why) const {
  throw Refusal(400, fmt::format("{} {}", name_, why), nullptr, name_);
}

void Field::refuse_as_slip(std::string_view meant) const {
  refuse(fmt::format("is not a field; did you mean {}?", meant));
}

void Field::expect(bool holds, std::string_view wanted) const {
  if (holds) return;
  if (value_ == nullptr) refuse(fmt::format("is missing; it must be {}", wanted));
  const std::string found = value_->is_structured() ? value_->type_name() : dump_json(*value_);
  refuse(fmt::format("must be {}, not {:.60}", wanted, found));
}

Json Field::copy() const { return value_ != nullptr ? *value_ : Json(); }

bool Field::is_text() const { return value_ != nullptr && value_->is_string(); }

bool Field::is_list() const { return value_ != nullptr && value_->is_array(); }

bool Field::is_object() const { return value_ != nullptr && value_->is_object(); }

Field Field::member(std::string_view key, const Json* value) const {
  return {value, fmt::format("{}{}{:.60}", name_, name_.empty() ? "" : ".", key)};
}

Field Field::operator[](std::string_view key) const {
  if (read_ != nullptr) read_->emplace(key);
  return member(key, object() != nullptr ? find_member(*value_, key) : nullptr);
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> members;
  if (object() == nullptr) return members;
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    if (!value.is_null()) members.emplace_back(key, member(key, &value));
  }
  return members;
}

void Field::check_spelling(std::initializer_list<std::string_view> names) const {
  if (object() == nullptr) return;
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    if (value.is_null() || std::ranges::count(names, key) > 0) continue;
    for (const std::string_view name : names) {
      if (is_misspelling(key, name) && !(*this)[name]) member(key, &value).refuse_as_slip(name);
    }
  }
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (value_ == nullptr) return items;
  expect(is_list(), "a list");
  for (const Json& item : *value_) {
    items.push_back({&item, fmt::format("{}[{}]", name_, items.size())});
  }
  return items;
}

std::string Field::text_or(std::string_view fallback) const {
  return value_ != nullptr ? text() : std::string(fallback);
}

std::optional<bool> Field::flag() const {
  if (value_ == nullptr) return std::nullopt;
  const std::optional<bool> given = value_as<bool>(*value_);
  expect(given.has_value(), kind_of<bool>());
  return given;
}

std::optional<int64_t> Field::integer(int64_t least, int64_t most) const {
  if (value_ == nullptr) return std::nullopt;
  constexpr double kExact = 1e15;  // Beyond it, all counts mean the same: no limit.
  const double given = value_as<double>(*value_).value_or(NAN);
  const bool whole = std::floor(given) == given;
  const auto number = static_cast<int64_t>(whole ? std::clamp(given, -kExact, kExact) : 0);
  if (whole && number >= least && number <= most) return number;
  expect(false, most == std::numeric_limits<int64_t>::max()
                    ? fmt::format("a whole number of at least {}", least)
                    : fmt::format("a whole number from {} to {}", least, most));
  return std::nullopt;
}

std::optional<float> Field::number(float least, float most) const {
  if (value_ == nullptr) return std::nullopt;
  const double given = value_as<double>(*value_).value_or(NAN);
  expect(given >= least && given <= most, fmt::format("a number from {} to {}", least, most));
  return static_cast<float>(given);
}

std::optional<uint64_t> Field::seed() const {
  if (value_ == nullptr) return std::nullopt;
  expect(value_->is_number_integer(), "a whole number of 64 bits");
  if (!value_->is_number_unsigned() && *value_ == -1) return std::nullopt;
  return value_->get<uint64_t>();
}

std::string Field::word(std::initializer_list<std::string_view> words) const {
  if (value_ == nullptr) return {};
  expect(is_text() && std::ranges::count(words, text()) > 0,
         fmt::format("{}{}", words.size() > 1 ? "one of " : "", fmt::join(words, ", ")));
  return text();
}

const Json* Field::object() const {
  expect(value_ == nullptr || value_->is_object(), "an object");
  return value_;
}

const std::string& Field::text() const {
  expect(is_text(), kind_of<std::string>());
  return value_->get_ref<const std::string&>();
}

std::vector<Field> Field::some_items() const {
  expect(is_list(), "a list");
  if (value_->empty()) refuse("is empty");
  return items();
}

Field Field::required() const {
  if (value_ == nullptr) refuse("is missing");
  return *this;
}

}  // namespace minnow::server
