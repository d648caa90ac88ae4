#include "text/grammar/keyword_forms.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "base/spelling.h"
#include "text/grammar/keywords.h"

namespace minnow::text::grammar {
namespace {

bool is_schema(const Json& value) { return value.is_object() || value.is_boolean(); }

bool is_type_name(const Json& value) { return type_named(value) != 0; }

bool is_name_list(const Json& value) {
  return value.is_array() && std::ranges::all_of(value, &Json::is_string);
}

struct Form {
  std::string_view wanted;
  bool (*holds)(const Json& value);
};

constexpr Form kAnyForm{"", [](const Json&) { return true; }};
constexpr Form kTypeForm{
    "null, boolean, integer, number, string, array or object, in quotes, or a list of them",
    [](const Json& value) {
      return is_type_name(value) ||
             (value.is_array() && !value.empty() && std::ranges::all_of(value, is_type_name));
    }};
constexpr Form kTextForm{"a string", [](const Json& value) { return value.is_string(); }};
constexpr Form kFlagForm{"true or false", [](const Json& value) { return value.is_boolean(); }};
constexpr Form kNumberForm{"a number", [](const Json& value) { return value.is_number(); }};
constexpr Form kExclusiveForm{
    "a number", [](const Json& value) { return value.is_number() || value.is_boolean(); }};
constexpr Form kStepForm{"a number above 0",
                         [](const Json& value) { return value.is_number() && value > 0; }};
constexpr Form kCountForm{"a whole number, 0 or more", [](const Json& value) {
                            return type_of(value) == kInteger && value >= 0;
                          }};
constexpr Form kListForm{"a list", [](const Json& value) { return value.is_array(); }};
constexpr Form kBranchesForm{"a list of one or more schemas",
                             [](const Json& value) { return value.is_array() && !value.empty(); }};
constexpr Form kNamesForm{"a list of names", is_name_list};
constexpr Form kSchemaForm{"a schema", is_schema};
constexpr Form kItemsForm{"a schema",
                          [](const Json& value) { return is_schema(value) || value.is_array(); }};
constexpr Form kMapForm{"an object", [](const Json& value) { return value.is_object(); }};
constexpr Form kNameListsForm{"an object of lists of names", [](const Json& value) {
                                return value.is_object() &&
                                       std::ranges::all_of(value, is_name_list);
                              }};
constexpr Form kSchemaMapForm{"an object of schemas", [](const Json& value) {
                                return value.is_object() && std::ranges::all_of(value, is_schema);
                              }};
constexpr Form kDependenciesForm{
    "an object of lists of names, or of schemas", [](const Json& value) {
      const auto is_either = [](const Json& one) { return is_schema(one) || is_name_list(one); };
      return value.is_object() && std::ranges::all_of(value, is_either);
    }};

enum class Role : uint8_t {
  kCore,       // Restricts values, and readers rely on its form.
  kSkippable,  // Restricts values, and is read only if it has its form.
  kAuxiliary,  // Restricts nothing alone, so that a slip in its name loses nothing.
};

struct Keyword {
  std::string_view name;
  const Form* form;
  Role role = Role::kCore;
};

constexpr Keyword kKeywords[] = {
    {"type", &kTypeForm},
    {"enum", &kListForm},
    {"const", &kAnyForm},
    {"$ref", &kTextForm},
    {"allOf", &kBranchesForm},
    {"anyOf", &kBranchesForm},
    {"oneOf", &kBranchesForm},
    {"not", &kSchemaForm},
    {"minimum", &kNumberForm},
    {"maximum", &kNumberForm},
    {"exclusiveMinimum", &kExclusiveForm},
    {"exclusiveMaximum", &kExclusiveForm},
    {"multipleOf", &kStepForm},
    {"minLength", &kCountForm},
    {"maxLength", &kCountForm},
    {"pattern", &kTextForm},
    {"format", &kTextForm},
    {"items", &kItemsForm},
    {"prefixItems", &kListForm},
    {"additionalItems", &kSchemaForm},
    {"minItems", &kCountForm},
    {"maxItems", &kCountForm},
    {"properties", &kMapForm},
    {"required", &kNamesForm},
    {"additionalProperties", &kSchemaForm},
    {"patternProperties", &kMapForm},
    {"propertyNames", &kSchemaForm},
    {"minProperties", &kCountForm},
    {"maxProperties", &kCountForm},
    {"uniqueItems", &kFlagForm, Role::kSkippable},
    {"dependencies", &kDependenciesForm, Role::kSkippable},
    {"dependentRequired", &kNameListsForm, Role::kSkippable},
    {"dependentSchemas", &kSchemaMapForm, Role::kSkippable},
    {"if", &kSchemaForm, Role::kSkippable},
    {"contains", &kSchemaForm, Role::kSkippable},
    {"unevaluatedItems", &kSchemaForm, Role::kSkippable},
    {"unevaluatedProperties", &kSchemaForm, Role::kSkippable},
    {"then", &kSchemaForm, Role::kAuxiliary},
    {"else", &kSchemaForm, Role::kAuxiliary},
    {"minContains", &kCountForm, Role::kAuxiliary},
    {"maxContains", &kCountForm, Role::kAuxiliary},
    {"$defs", &kMapForm, Role::kAuxiliary},
    {"definitions", &kMapForm, Role::kAuxiliary},
    {"multiple_of", &kAnyForm, Role::kAuxiliary},  // As pydantic has it beside a validator.
};

// What other validators call a keyword, and the keyword.
constexpr std::pair<std::string_view, std::string_view> kForeignNames[] = {
    {"min", "minimum"},      {"max", "maximum"},       {"minValue", "minimum"},
    {"maxValue", "maximum"}, {"regex", "pattern"},     {"regexp", "pattern"},
    {"choices", "enum"},     {"unique", "uniqueItems"}};

// Extensions often put a letter or a sign before a keyword, as `dtype` and `@type` do, or hold
// another kind of value than the keyword that they resemble, as `multiple: true` does.
bool is_slip_for(const Keyword& meant, std::string_view name, const Json& value) {
  if (meant.role == Role::kAuxiliary || name.empty()) return false;
  if (std::ranges::count(kForeignNames, std::pair(name, meant.name)) > 0) {
    return meant.form->holds(value);
  }
  if (lower_case(meant.name.substr(0, 2)).find(lower_case(name.substr(0, 1))) ==
      std::string::npos) {
    return false;
  }
  const bool is_singular =
      meant.name.ends_with("ies") && name.ends_with('y') &&
      meant.name.substr(0, meant.name.size() - 3) == name.substr(0, name.size() - 1);
  return (is_singular || is_misspelling(name, meant.name)) && meant.form->holds(value);
}

}  // namespace

std::optional<KeywordFault> keyword_fault(std::string_view name, const Json& value) {
  const Keyword* known = std::ranges::find(kKeywords, name, &Keyword::name);
  if (known != std::end(kKeywords)) {
    if (known->form->holds(value)) return std::nullopt;
    return KeywordFault{fmt::format("'{}' must be {}", name, known->form->wanted),
                        known->role != Role::kCore || value.is_null()};
  }
  const Keyword* nearest = nullptr;
  for (const Keyword& meant : kKeywords) {
    if (!is_slip_for(meant, name, value)) continue;
    if (nearest == nullptr ||
        edit_distance(name, meant.name) < edit_distance(name, nearest->name)) {
      nearest = &meant;
    }
  }
  if (nearest == nullptr) return std::nullopt;
  return KeywordFault{
      fmt::format("'{}' is no keyword; did you mean '{}'? Begin a note's name with x-", name,
                  nearest->name),
      true};
}

}  // namespace minnow::text::grammar
