#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/grammar/numbers.h"
#include "text/grammar/schema.h"

// What the plain keywords of checked subschemas say when taken together.

namespace minnow::text::grammar {

/// A set of JSON's types. A number is kInteger or kFraction.
using Types = unsigned;
constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32,
                kObject = 64, kNumber = kInteger | kFraction, kAnyType = 127;

/// 0 unless the value is a name that `type` takes.
[[nodiscard]] Types type_named(const Json& name);
[[nodiscard]] Types type_of(const Json& value);
[[nodiscard]] Types allowed_types(const Subschemas& parts);
/// The types that its other keywords speak of, as `properties` does of objects.
[[nodiscard]] Types described_types(const Json& part);

/// The keyword's list or object; empty if it is absent.
[[nodiscard]] const Json& entries_of(const Json& part, const char* name);

/// The values of the first `enum` or `const`, if there is one.
[[nodiscard]] std::optional<std::vector<const Json*>> listed_values(const Subschemas& parts);

/// From `minNOUN` and `maxNOUN`.
[[nodiscard]] Count count_of(const Subschemas& parts, const std::string& noun);

/// From the value of `multipleOf`; unset if it cannot be enforced.
[[nodiscard]] std::optional<NumberStep> step_of(const Json& multiple);
[[nodiscard]] NumberRules number_rules(const Subschemas& parts);
/// Whether the number keeps a subschema's bounds and `multipleOf`.
[[nodiscard]] bool number_fits(const Json& number, const Json& part);

[[nodiscard]] bool wants_unique_items(const Json& part);
/// How many leading items have a schema of their own.
[[nodiscard]] size_t prefix_length(const Subschemas& parts);
[[nodiscard]] Subschemas item_schemas(const Subschemas& parts, size_t index);

struct Property {
  std::string name;
  bool required = false;
};

/// Those of `properties`, in order, then any that only `required` names.
[[nodiscard]] std::vector<Property> named_properties(const Subschemas& parts);
[[nodiscard]] Subschemas property_schemas(const Schema& schema, const Subschemas& parts,
                                          const std::string& name);
/// Whether a written object gets other keys too: only if it lists none, or asks for others.
[[nodiscard]] bool invites_other_keys(const Subschemas& parts);

}  // namespace minnow::text::grammar
