#include "text/grammar/schema.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "text/grammar/keyword_forms.h"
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
  if (!part.is_object() && !part.is_boolean()) {
    fail(part, fmt::format("a schema must be an object, not {}", part.type_name()));
  }
  found_.push_back(&part);
  if (found_.size() > kMaxSubschemas) fail(root_, "it has more than 20,000 subschemas");
}

void Schema::check(const Json& part) {
  if (!part.is_object()) return;
  if (part.size() > kMaxKeywords) fail(part, "it has more than 256 keywords");
  for (const auto& [name, value] : part.get_ref<const Json::object_t&>()) {
    const std::optional<KeywordFault> fault = keyword_fault(name, value);
    if (!fault) {
      check_keyword(part, name, value);
    } else if (!fault->can_be_skipped || policy_ == Unenforceable::kRefuse) {
      fail(part, fault->message);
    }
  }
}

void Schema::check_keyword(const Json& part, const std::string& name, const Json& value) {
  check_enforceable(part, name, value);
  note_children(part, name, value);
  if (is_among(name, " dependencies dependentRequired dependentSchemas ")) {
    note_dependencies(part, name, value);
  }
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
  if (is_among(name, " if contains $dynamicRef $recursiveRef ") ||
      (is_among(name, " unevaluatedItems unevaluatedProperties ") && value != true)) {
    refuse(part, fmt::format("'{}' cannot be enforced; remove it", name));
  }
  if (name == "format" && (value == "regex" || value == "uri-template")) {
    refuse(part, fmt::format("'format' {} cannot be enforced; remove it", dump_json(value)));
  }
  if (is_among(name, " multipleOf multiple_of ") && !step_of(value)) {
    refuse(part, fmt::format("'{}' {:.40} cannot be enforced; use a rounder number", name,
                             dump_json(value)));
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

// An object either lacks the property, or has it and all that it needs.
void Schema::note_dependencies(const Json& part, const std::string& name, const Json& entries) {
  if (entries.size() > kMaxChildren) {
    return refuse(part, fmt::format("'{}' has more than 1,000 entries", name));
  }
  const Json& required = entries_of(part, "required");
  for (const auto& [key, needs] : entries.get_ref<const Json::object_t&>()) {
    budget_.spend(20 + required.size() + needs.size());
    Json names = needs.is_array() ? needs : Json::array();
    names.push_back(key);
    Json ways = Json::array({Json::object({{"required", std::move(names)}})});
    if (std::find(required.begin(), required.end(), key) == required.end()) {
      ways.push_back(forbidding(key));
    }
    const Json& either = *dependencies_.emplace_back(
        std::make_shared<const Json>(Json::object({{"anyOf", std::move(ways)}})));
    const Json& present = either["anyOf"][0];
    derived_parts_.insert(&present);
    places_[&either] = fmt::format("{}/{}", places_[&part], name);
    included_[&part].push_back(&either);
    if (needs.is_array()) continue;
    note(needs, either, "/" + key);
    included_[&present].push_back(&needs);
  }
}

const Json& Schema::derive(Json part) const {
  budget_.spend(20);
  std::shared_ptr<const Json>& kept = derived_[dump_json(part)];
  if (!kept) kept = std::make_shared<const Json>(std::move(part));
  derived_parts_.insert(kept.get());
  return *kept;
}

const Json& Schema::requiring(const std::string& name) const {
  return derive(Json::object({{"required", Json::array({name})}}));
}

const Json& Schema::forbidding(const std::string& name) const {
  return derive(Json::object({{"properties", Json::object({{name, false}})}}));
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
  included_[&part].push_back(target);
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
  if (const auto found = included_.find(&part); found != included_.end()) included = found->second;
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
