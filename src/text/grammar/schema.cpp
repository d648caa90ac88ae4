#include "text/grammar/schema.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "text/grammar/keywords.h"
#include "text/grammar/pattern.h"
#include "text/grammar/string_formats.h"

namespace minnow::text::grammar {
namespace {

constexpr size_t kMaxSubschemas = 20'000;
constexpr size_t kMaxChildren = 1000;  // Properties of an object, or alternatives.
constexpr size_t kMaxKeywords = 256;   // Of one subschema; each look-up goes through them all.
constexpr size_t kMaxEnumValues = 10'000;
constexpr int kMaxNesting = 32;  // Of $ref, allOf, anyOf, oneOf and not, about one value.

/// `names` has a space on each side of each name.
bool is_among(const std::string& name, std::string_view names) {
  return name.find(' ') == std::string::npos &&
         names.find(" " + name + " ") != std::string_view::npos;
}

bool is_schema(const Json& value) { return value.is_object() || value.is_boolean(); }

bool is_type_name(const Json& value) { return type_named(value) != 0; }

/// What the keyword's value must be, if it is not that; otherwise empty.
std::string_view wanted_instead(const std::string& name, const Json& value) {
  const auto unless = [](bool fits, std::string_view wanted) { return fits ? "" : wanted; };
  const auto is_list_of = [&](const auto& test) {
    return value.is_array() && std::all_of(value.begin(), value.end(), test);
  };
  if (name == "type") {
    return unless(is_type_name(value) || is_list_of(is_type_name),
                  "null, boolean, integer, number, string, array or object, or a list of them");
  }
  if (name == "required") {
    return unless(is_list_of([](const Json& one) { return one.is_string(); }), "a list of names");
  }
  if (is_among(name, " $ref pattern format ")) return unless(value.is_string(), "a string");
  if (is_among(name, " enum allOf anyOf oneOf prefixItems ")) {
    return unless(value.is_array(), "a list");
  }
  if (is_among(name, " properties patternProperties ")) {
    return unless(value.is_object(), "an object");
  }
  if (is_among(name, " minimum maximum ")) return unless(value.is_number(), "a number");
  if (is_among(name, " exclusiveMinimum exclusiveMaximum ")) {
    return unless(value.is_number() || value.is_boolean(), "a number");
  }
  if (name == "multipleOf") return unless(value.is_number() && value > 0, "a number above 0");
  if (is_among(name, " minLength maxLength minItems maxItems minProperties maxProperties ")) {
    const double count = value.is_number() ? value.get<double>() : -1;
    return unless(count >= 0 && count == std::floor(count), "a whole number, 0 or more");
  }
  return {};
}

}  // namespace

const Json* keyword(const Json& schema, const char* name) {
  const auto found = schema.find(name);
  if (found == schema.end()) return nullptr;
  return found->is_null() && std::string_view(name) != "const" ? nullptr : &*found;
}

Schema::Schema(const Json& root, std::string name, Unenforceable policy, Budget& budget)
    : root_(root), name_(std::move(name)), policy_(policy), budget_(budget) {
  note(root, root, "");
  for (size_t done = 0; done < found_.size();) check(*found_[done++]);
  std::map<const Json*, int> known;
  for (const Json* part : found_) nesting(*part, 0, known);
}

void Schema::fail(const Json& part, std::string_view message) const {
  const auto place = places_.find(&part);
  if (place == places_.end() || place->second.empty()) {
    throw Error(ErrorCode::kInvalidArgument, "{}: {}", name_, message);
  }
  throw Error(ErrorCode::kInvalidArgument, "{}, at {}: {}", name_, place->second, message);
}

void Schema::refuse(const Json& part, std::string_view message) const {
  if (policy_ == Unenforceable::kRefuse) fail(part, message);
}

void Schema::note(const Json& part, const Json& parent, std::string_view path) {
  std::string place = places_[&parent] + std::string(path);
  budget_.spend(place.size() / 8);
  if (!places_.try_emplace(&part, std::move(place)).second && !found_.empty()) return;
  if (!is_schema(part))
    fail(part, fmt::format("a schema must be an object, not {}", part.type_name()));
  found_.push_back(&part);
  if (found_.size() > kMaxSubschemas) fail(root_, "it has more than 20,000 subschemas");
}

void Schema::check(const Json& part) {
  if (!part.is_object()) return;
  if (part.size() > kMaxKeywords) fail(part, "it has more than 256 keywords");
  for (const auto& [name, value] : part.get_ref<const Json::object_t&>()) {
    if (!value.is_null()) check_keyword(part, name, value);
  }
}

void Schema::check_keyword(const Json& part, const std::string& name, const Json& value) {
  if (const std::string_view wanted = wanted_instead(name, value); !wanted.empty()) {
    fail(part, fmt::format("'{}' must be {}", name, wanted));
  }
  check_enforceable(part, name, value);
  note_children(part, name, value);
  if (name == "$ref") resolve(part, value);
  if (name == "pattern") compile(part, name, value);
  if (name == "format") {
    const auto source = format_pattern(value.get_ref<const std::string&>());
    if (source) compile(part, name, *source);
  }
  if (name == "enum" && value.size() > kMaxEnumValues) {
    fail(part, "'enum' has more than 10,000 values");
  }
}

void Schema::check_enforceable(const Json& part, const std::string& name, const Json& value) {
  constexpr std::string_view kBeyond =
      " if contains dependencies dependentRequired dependentSchemas $dynamicRef $recursiveRef ";
  if (is_among(name, kBeyond) || (name == "uniqueItems" && value == true) ||
      (is_among(name, " unevaluatedItems unevaluatedProperties ") && value != true)) {
    refuse(part, fmt::format("'{}' cannot be enforced; remove it", name));
  }
  if (name == "format" && (value == "regex" || value == "uri-template")) {
    refuse(part, fmt::format("'format' {} cannot be enforced; remove it", dump_json(value)));
  }
  if (name == "multipleOf" && !decimal_places(value)) {
    refuse(part, "'multipleOf' must be a whole number up to 1,000, or 0.1, 0.01 and so on");
  }
}

void Schema::note_children(const Json& part, const std::string& name, const Json& value) {
  const bool many =
      is_among(name, " allOf anyOf oneOf prefixItems properties patternProperties ") ||
      (name == "items" && value.is_array());
  if (!many) {
    if (is_among(name, " items additionalItems additionalProperties propertyNames not ")) {
      note(value, part, "/" + name);
    }
    return;
  }
  if (value.size() > kMaxChildren)
    fail(part, fmt::format("'{}' has more than 1,000 entries", name));
  for (const auto& entry : value.items()) {
    note(entry.value(), part, fmt::format("/{}/{}", name, entry.key()));
    if (name == "patternProperties") compile(part, name, entry.key());
  }
}

void Schema::compile(const Json& part, std::string_view name, const std::string& source) {
  if (patterns_.contains(source)) return;
  try {
    patterns_.emplace(source, matching(source, budget_));
  } catch (const Error& error) {
    refuse(part, fmt::format("'{}': {}", name, error.what()));
  }
}

void Schema::resolve(const Json& part, const std::string& reference) {
  const std::string pointer = percent_decoded(reference);
  if (pointer != "#" && !pointer.starts_with("#/")) {
    return refuse(part, fmt::format("'$ref' {} must point into this schema, as #/$defs/Name does",
                                    reference.substr(0, 200)));
  }
  const Json* target = nullptr;
  try {
    target = &root_.at(Json::json_pointer(pointer.substr(1)));
  } catch (const Json::exception&) {
    fail(part, fmt::format("'$ref' {} points to nothing", reference.substr(0, 200)));
  }
  targets_[&part] = target;
  note(*target, root_, std::string_view(pointer).substr(1));
}

// How deep the subschemas that describe the same value go. A loop among them has no end.
int Schema::nesting(const Json& part, int depth, std::map<const Json*, int>& known) const {
  const auto found = known.find(&part);
  if (depth + (found == known.end() ? 0 : found->second) > kMaxNesting) {
    fail(part, "'$ref' leads back to itself, or alternatives are nested more than 32 deep");
  }
  if (found != known.end()) return found->second;
  Subschemas inner = included_by(part);
  if (const Json* negated = keyword(part, "not")) inner.push_back(negated);
  for (const char* name : {"anyOf", "oneOf"}) {
    for (const Json& branch : entries_of(part, name)) inner.push_back(&branch);
  }
  int deepest = 0;
  for (const Json* one : inner) deepest = std::max(deepest, 1 + nesting(*one, depth + 1, known));
  return known[&part] = deepest;
}

Subschemas Schema::included_by(const Json& part) const {
  Subschemas included;
  if (const auto target = targets_.find(&part); target != targets_.end()) {
    included.push_back(target->second);
  }
  for (const Json& one : entries_of(part, "allOf")) included.push_back(&one);
  return included;
}

std::vector<const Language*> Schema::languages(const Json& part) const {
  std::vector<const Language*> found;
  if (const Json* source = keyword(part, "pattern")) found.push_back(pattern(*source));
  if (const Json* format = keyword(part, "format")) {
    const auto source = format_pattern(format->get_ref<const std::string&>());
    if (source) found.push_back(pattern(*source));
  }
  std::erase(found, nullptr);
  return found;
}

const Language* Schema::pattern(const std::string& source) const {
  const auto found = patterns_.find(source);
  return found == patterns_.end() ? nullptr : &found->second;
}

}  // namespace minnow::text::grammar
