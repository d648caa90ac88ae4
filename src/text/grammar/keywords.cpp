#include "text/grammar/keywords.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/json.h"

namespace minnow::text::grammar {
namespace {

struct Limit {
  const Json* value;
  bool is_upper;
  bool exclusive;
};

// In draft 4, `exclusiveMinimum: true` qualifies `minimum`. Beside a validator or a union, pydantic
// writes the limits under its own names.
std::vector<Limit> limits_of(const Json& part) {
  std::vector<Limit> limits;
  for (const bool upper : {false, true}) {
    const Json* plain = keyword(part, upper ? "maximum" : "minimum");
    const Json* strict = keyword(part, upper ? "exclusiveMaximum" : "exclusiveMinimum");
    if (plain != nullptr) limits.push_back({plain, upper, strict != nullptr && *strict == true});
    if (strict != nullptr && strict->is_number()) limits.push_back({strict, upper, true});
    for (const bool exclusive : {false, true}) {
      const Json* own =
          keyword(part, upper ? (exclusive ? "lt" : "le") : (exclusive ? "gt" : "ge"));
      if (own != nullptr && own->is_number()) limits.push_back({own, upper, exclusive});
    }
  }
  return limits;
}

std::vector<NumberStep> steps_of(const Json& part) {
  std::vector<NumberStep> steps;
  for (const char* name : {"multipleOf", "multiple_of"}) {
    const Json* multiple = keyword(part, name);
    if (multiple == nullptr) continue;
    if (const std::optional<NumberStep> step = step_of(*multiple)) steps.push_back(*step);
  }
  return steps;
}

std::string decimal_text(const Json& number) {
  if (!number.is_number_float()) return dump_json(number);
  std::array<char, 400> text{};                     // Holds any double.
  const double value = number.get<double>() + 0.0;  // Not -0.
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed).ptr};
}

/// Null if the subschema has none. Before draft 2020-12 the list was `items`.
const Json* item_prefix(const Json& part) {
  const Json* items = keyword(part, "items");
  return items != nullptr && items->is_array() ? items : keyword(part, "prefixItems");
}

}  // namespace

Types type_named(const Json& name) {
  constexpr std::pair<const char*, Types> kNames[] = {
      {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
      {"string", kString}, {"array", kArray},     {"object", kObject}};
  for (const auto& [known, types] : kNames) {
    if (name.is_string() && name.get_ref<const std::string&>() == known) return types;
  }
  return 0;
}

Types type_of(const Json& value) {
  if (value.is_number()) return std::fmod(value.get<double>(), 1) == 0 ? kInteger : kFraction;
  if (value.is_structured()) return value.is_array() ? kArray : kObject;
  if (value.is_string()) return kString;
  return value.is_boolean() ? kBoolean : kNull;
}

Types allowed_types(const Subschemas& parts) {
  Types types = kAnyType;
  for (const Json* part : parts) {
    if (*part == false) return 0;
    const Json* names = keyword(*part, "type");
    if (names == nullptr) continue;
    Types named = 0;
    for (const Json& name : *names) named |= type_named(name);  // A string yields itself.
    types &= named;
  }
  return types;
}

Types described_types(const Json& part) {
  const auto described = [&](Types types, std::initializer_list<const char*> names) {
    const auto present = [&](const char* name) { return keyword(part, name) != nullptr; };
    return std::ranges::any_of(names, present) ? types : 0;
  };
  return described(kNumber,
                   {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}) |
         described(kString, {"minLength", "maxLength", "pattern", "format"}) |
         described(kArray, {"items", "prefixItems", "minItems", "maxItems", "uniqueItems"}) |
         described(kObject, {"properties", "required", "additionalProperties", "patternProperties",
                             "propertyNames", "minProperties", "maxProperties", "dependencies",
                             "dependentRequired", "dependentSchemas"});
}

const Json& entries_of(const Json& part, const char* name) {
  static const Json kNone = Json::array();
  const Json* entries = keyword(part, name);
  return entries != nullptr ? *entries : kNone;
}

std::optional<std::vector<const Json*>> listed_values(const Subschemas& parts) {
  for (const Json* part : parts) {
    if (const Json* value = keyword(*part, "const")) return std::vector{value};
    if (const Json* list = keyword(*part, "enum")) {
      std::vector<const Json*> values;
      for (const Json& value : *list) values.push_back(&value);
      return values;
    }
  }
  return std::nullopt;
}

Count count_of(const Subschemas& parts, const std::string& noun) {
  const auto read = [](const Json& value) {
    return static_cast<int32_t>(std::min<double>(value.get<double>(), kUnbounded));
  };
  Count count;
  for (const Json* part : parts) {
    if (const Json* least = keyword(*part, ("min" + noun).c_str())) {
      count.least = std::max(count.least, read(*least));
    }
    if (const Json* most = keyword(*part, ("max" + noun).c_str())) {
      count.most = std::min(count.most, read(*most));
    }
  }
  return count;
}

std::optional<NumberStep> step_of(const Json& multiple) {
  if (!multiple.is_number() || multiple <= 0) return std::nullopt;
  return NumberStep::read(decimal_text(multiple));
}

NumberRules number_rules(const Subschemas& parts) {
  NumberRules rules{.whole = (allowed_types(parts) & kFraction) == 0};
  for (const Json* part : parts) {
    for (const Limit& limit : limits_of(*part)) {
      rules.bounds.push_back({decimal_text(*limit.value), limit.is_upper, limit.exclusive});
    }
    for (const NumberStep step : steps_of(*part)) rules.steps.push_back(step);
  }
  return rules;
}

bool number_fits(const Json& number, const Json& part) {
  for (const Limit& limit : limits_of(part)) {
    if (number == *limit.value ? limit.exclusive : (number < *limit.value) != limit.is_upper) {
      return false;
    }
  }
  return std::ranges::all_of(steps_of(part),
                             [&](NumberStep step) { return step.divides(decimal_text(number)); });
}

bool wants_unique_items(const Json& part) {
  const Json* unique = keyword(part, "uniqueItems");
  return unique != nullptr && *unique == true;
}

size_t prefix_length(const Subschemas& parts) {
  size_t length = 0;
  for (const Json* part : parts) {
    if (const Json* prefix = item_prefix(*part)) length = std::max(length, prefix->size());
  }
  return length;
}

Subschemas item_schemas(const Subschemas& parts, size_t index) {
  Subschemas found;
  for (const Json* part : parts) {
    const Json* prefix = item_prefix(*part);
    const Json* rest = keyword(*part, "items");
    if (rest != nullptr && rest == prefix) rest = keyword(*part, "additionalItems");
    const Json* own = prefix != nullptr && index < prefix->size() ? &(*prefix)[index] : rest;
    if (own != nullptr) found.push_back(own);
  }
  return found;
}

std::vector<Property> named_properties(const Subschemas& parts) {
  std::vector<Property> properties;
  std::map<std::string, size_t> positions;
  const auto add = [&](const std::string& name) -> Property& {
    const auto [entry, added] = positions.try_emplace(name, properties.size());
    return added ? properties.emplace_back(Property{name}) : properties[entry->second];
  };
  for (const Json* part : parts) {
    for (const auto& entry : entries_of(*part, "properties").items()) add(entry.key());
  }
  for (const Json* part : parts) {
    for (const Json& name : entries_of(*part, "required")) add(name).required = true;
  }
  return properties;
}

Subschemas property_schemas(const Schema& schema, const Subschemas& parts,
                            const std::string& name) {
  Subschemas found;
  for (const Json* part : parts) {
    const size_t before = found.size();
    const Json& properties = entries_of(*part, "properties");
    schema.budget().spend(1 + properties.size() / 16);
    if (const auto own = properties.find(name); own != properties.end()) found.push_back(&*own);
    for (const auto& entry : entries_of(*part, "patternProperties").items()) {
      schema.budget().spend(1);
      const Language* keys = schema.pattern(entry.key());
      if (keys != nullptr && keys->contains(name)) found.push_back(&entry.value());
    }
    const Json* other = keyword(*part, "additionalProperties");
    if (found.size() == before && other != nullptr) found.push_back(other);
  }
  return found;
}

bool invites_other_keys(const Subschemas& parts) {
  bool lists = false;
  bool asks = false;
  for (const Json* part : parts) {
    const Json* other = keyword(*part, "additionalProperties");
    const bool closed = other != nullptr && *other == false;
    const bool by_pattern = !entries_of(*part, "patternProperties").empty();
    if (closed && !by_pattern) return false;
    // To forbid some properties is not to list those that are wanted.
    const Json* named = keyword(*part, "properties");
    const auto is_wanted = [](const Json& property) { return property != false; };
    lists |= named != nullptr && (named->empty() || std::ranges::any_of(*named, is_wanted));
    asks |= other != nullptr || by_pattern;
  }
  return asks || !lists;
}

}  // namespace minnow::text::grammar
