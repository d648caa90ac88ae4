#pragma once

#include <optional>
#include <vector>

#include "text/grammar/keywords.h"

namespace minnow::text::grammar {

/// One way to fit a schema: what is left when a branch of each `anyOf` and `oneOf` is chosen.
struct Shape {
  struct Exclusion {
    const Json* schema;
    const Json* owner;  // The subschema with the keyword.
    const char* keyword;
  };

  Subschemas parts;                 // Their plain keywords hold.
  std::vector<Exclusion> excluded;  // By `not`, and as the other branches of `oneOf`.
};

[[nodiscard]] std::vector<Shape> shapes_of(const Schema& schema, const Subschemas& parts);

/// The shapes, narrowed for writing. Each has the tag that a `discriminator` names. Where a value
/// might also fit what is excluded, it must have something that rules that out, such as a tag that
/// the schema leaves optional, or must lack something that the other requires.
[[nodiscard]] std::vector<Shape> shapes_to_write(const Schema& schema, const Subschemas& parts);

/// What may be written for a shape.
struct Writable {
  std::vector<const Json*> values;  // Each as it stands.
  Types types = 0;  // Any value of them that keeps the plain keywords; never kNull or kBoolean.
};

/// Throws if such a value might also fit a subschema that is excluded.
[[nodiscard]] Writable writable(const Schema& schema, const Shape& shape);

/// What every `pattern` and `format` allows; unset if there is none.
[[nodiscard]] std::optional<Language> string_language(const Schema& schema,
                                                      const Subschemas& parts);

}  // namespace minnow::text::grammar
