#include "text/grammar/shapes.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/json.h"
#include "text/grammar/validation.h"

namespace minnow::text::grammar {
namespace {

constexpr size_t kMaxShapes = 1000;
constexpr size_t kMaxNarrowings = 32;  // Of one shape. Past that, only the first way is taken.
constexpr int kMaxProofDepth = 4;
constexpr size_t kMaxPlainBoundBytes = 15;
constexpr Types kOpenTypes[] = {kNumber, kString, kArray, kObject};

struct Fork {
  const Json* owner;
  bool exclusive;  // `oneOf`, not `anyOf`.
};

struct PartialShape {
  Shape shape;
  std::vector<Fork> forks;  // Whose branch is still to be chosen.

  void add(const Schema& schema, const Json& part) {
    schema.budget().spend(4 + shape.parts.size() / 16);
    if (std::ranges::find(shape.parts, &part) != shape.parts.end()) return;
    shape.parts.push_back(&part);
    if (const Json* negated = keyword(part, "not"))
      shape.excluded.push_back({negated, &part, "not"});
    if (keyword(part, "anyOf") != nullptr) forks.push_back({&part, false});
    if (keyword(part, "oneOf") != nullptr) forks.push_back({&part, true});
    for (const Json* included : schema.included_by(part)) add(schema, *included);
  }
};

bool fits_parts(const Schema& schema, const Json& value, const Shape& shape) {
  return std::ranges::all_of(shape.parts,
                             [&](const Json* part) { return fits_plainly(schema, value, *part); });
}

/// Before exclusions. A schema with no `type` is taken to mean the types that it describes.
Writable candidates(const Schema& schema, const Shape& shape) {
  static const Json kConstants = Json::array({nullptr, true, false});
  Writable result;
  if (auto listed = listed_values(shape.parts)) {
    result.values = std::move(*listed);
  } else {
    Types described = 0;
    for (const Json* part : shape.parts) described |= described_types(*part);
    const Types allowed = allowed_types(shape.parts);
    const Types types = allowed == kAnyType && described != 0 ? described : allowed;
    for (const Json& value : kConstants) {
      if ((type_of(value) & types) != 0) result.values.push_back(&value);
    }
    result.types = types & ~(kNull | kBoolean);
  }
  std::erase_if(result.values, [&](const Json* one) { return !fits_parts(schema, *one, shape); });
  return result;
}

/// Proves that nothing written for one shape is valid by another schema. False means only that no
/// proof was found.
class Separation {
 public:
  explicit Separation(const Schema& schema) : schema_(schema) {}

  [[nodiscard]] bool holds(const Shape& ours, Types type, const Subschemas& other,
                           int depth) const {
    return std::ranges::all_of(shapes_of(schema_, other), [&](const Shape& theirs) {
      return shapes_differ(ours, type, theirs, depth);
    });
  }

  [[nodiscard]] bool shapes_differ(const Shape& ours, Types type, const Shape& theirs,
                                   int depth) const {
    if ((allowed_types(theirs.parts) & type) == 0) return true;
    if (const auto values = listed_values(theirs.parts)) {
      return std::ranges::none_of(*values, [&](const Json* value) {
        return (type_of(*value) & type) != 0 && fits_parts(schema_, *value, ours);
      });
    }
    Subschemas joined = ours.parts;
    joined.insert(joined.end(), theirs.parts.begin(), theirs.parts.end());
    if (type == kNumber) return numbers_differ(ours, joined);
    if (type == kString) return strings_differ(joined);
    if (type == kArray) return arrays_differ(ours, theirs, count_of(joined, "Items"), depth);
    return objects_differ(ours, theirs, depth);
  }

 private:
  [[nodiscard]] bool values_differ(const Subschemas& ours, const Subschemas& other,
                                   int depth) const {
    if (depth == kMaxProofDepth) return false;
    for (const Shape& shape : shapes_of(schema_, ours)) {
      const Writable written = candidates(schema_, shape);
      for (const Json* value : written.values) {
        if (fits_all(schema_, *value, other)) return false;
      }
      for (const Types type : kOpenTypes) {
        if ((written.types & type) != 0 && !holds(shape, type, other, depth + 1)) return false;
      }
    }
    return true;
  }

  // An exponent reaches numbers that are too long to write out, which the joined rules might miss.
  [[nodiscard]] bool numbers_differ(const Shape& ours, const Subschemas& joined) const {
    const NumberRules rules = number_rules(joined);
    const auto is_far = [](const NumberBound& one) {
      return one.decimal.size() > kMaxPlainBoundBytes;
    };
    if (!rules.whole && std::ranges::any_of(rules.bounds, is_far)) return false;
    return number_rules(ours.parts) != NumberRules() && numbers(rules, schema_.budget()).empty();
  }

  [[nodiscard]] bool strings_differ(const Subschemas& joined) const {
    const Count length = count_of(joined, "Length");
    const std::optional<Language> language = string_language(schema_, joined);
    return length.least > length.most || (language && language->empty());
  }

  [[nodiscard]] bool arrays_differ(const Shape& ours, const Shape& theirs, Count items,
                                   int depth) const {
    const size_t distinct = std::max(prefix_length(ours.parts), prefix_length(theirs.parts)) + 1;
    for (size_t i = 0; i < std::min<size_t>(items.least, distinct); ++i) {
      if (values_differ(item_schemas(ours.parts, i), item_schemas(theirs.parts, i), depth)) {
        return true;
      }
    }
    return items.least > items.most;
  }

  [[nodiscard]] bool objects_differ(const Shape& ours, const Shape& theirs, int depth) const {
    const std::vector<Property> written = named_properties(ours.parts);
    const std::vector<Property> wanted = named_properties(theirs.parts);
    schema_.budget().spend(written.size() + wanted.size() + written.size() * wanted.size() / 16);
    const auto is_missing = [&](const Property& property) {
      return property.required &&
             std::ranges::find(written, property.name, &Property::name) == written.end();
    };
    if (!invites_other_keys(ours.parts) && std::ranges::any_of(wanted, is_missing)) return true;
    return std::ranges::any_of(written, [&](const Property& property) {
      const auto same = std::ranges::find(wanted, property.name, &Property::name);
      return (property.required || (same != wanted.end() && same->required)) &&
             values_differ(property_schemas(schema_, ours.parts, property.name),
                           property_schemas(schema_, theirs.parts, property.name), depth);
    });
  }

  const Schema& schema_;
};

/// The types whose every value is valid by the subschema.
Types wholly_allowed(const Schema& schema, const Json& part) {
  Types types = 0;
  for (const Shape& shape : shapes_of(schema, {&part})) {
    if (listed_values(shape.parts) || !shape.excluded.empty()) continue;
    Types free = allowed_types(shape.parts);
    for (const Json* one : shape.parts) free &= ~described_types(*one);
    types |= free;
  }
  return types;
}

Shape with_part(Shape shape, const Json& part) {
  shape.parts.push_back(&part);
  return shape;
}

void require_tags(const Schema& schema, Shape& shape) {
  Subschemas demands;
  for (const Json* part : shape.parts) {
    const Json* tag = keyword(*part, "discriminator");
    if (tag != nullptr && tag->is_object()) tag = keyword(*tag, "propertyName");
    if (tag == nullptr || !tag->is_string()) continue;
    for (const Property& property : named_properties(shape.parts)) {
      if (*tag == property.name) demands.push_back(&schema.requiring(property.name));
    }
  }
  shape.parts.insert(shape.parts.end(), demands.begin(), demands.end());
}

/// Narrower shapes, in each of which no value of the type, an array or an object, fits `theirs`.
std::vector<Shape> ways_apart(const Schema& schema, const Shape& ours, Types type,
                              const Shape& theirs) {
  std::vector<Shape> ways;
  const auto try_with = [&](const Json& part) {
    Shape narrower = with_part(ours, part);
    if (!Separation(schema).shapes_differ(narrower, type, theirs, 0)) return false;
    ways.push_back(std::move(narrower));
    return true;
  };
  if (type == kArray) {
    try_with(schema.derive(Json::object({{"minItems", 1}})));
    return ways;
  }
  const std::vector<Property> written = named_properties(ours.parts);
  for (const Property& property : named_properties(theirs.parts)) {
    const auto same = std::ranges::find(written, property.name, &Property::name);
    if (property.required && (same == written.end() || !same->required)) {
      try_with(schema.forbidding(property.name));
    }
  }
  for (const Property& property : written) {
    const Subschemas parts = property_schemas(schema, ours.parts, property.name);
    if (property.required || allowed_types(parts) == 0) continue;
    if (!try_with(schema.requiring(property.name))) continue;
    // A property with one value tells the model nothing false, so it is the way to take.
    const auto values = listed_values(parts);
    if (values && values->size() == 1) return {std::move(ways.back())};
  }
  return ways;
}

/// A shape for which no way is found stays as it is, for writable() to judge.
std::vector<Shape> set_apart(const Schema& schema, std::vector<Shape> shapes, Types type,
                             const Shape& theirs) {
  std::vector<Shape> result;
  for (Shape& ours : shapes) {
    std::vector<Shape> ways;
    if (!Separation(schema).shapes_differ(ours, type, theirs, 0)) {
      ways = ways_apart(schema, ours, type, theirs);
    }
    if (ways.empty()) ways.push_back(std::move(ours));
    if (result.size() + shapes.size() > kMaxNarrowings) ways.resize(1);
    std::ranges::move(ways, std::back_inserter(result));
  }
  return result;
}

}  // namespace

std::vector<Shape> shapes_of(const Schema& schema, const Subschemas& parts) {
  std::vector<PartialShape> pending(1);
  for (const Json* part : parts) pending[0].add(schema, *part);
  std::vector<Shape> shapes;
  while (!pending.empty()) {
    PartialShape partial = std::move(pending.back());
    pending.pop_back();
    if (partial.forks.empty()) {
      shapes.push_back(std::move(partial.shape));
      continue;
    }
    const Fork fork = partial.forks.back();
    partial.forks.pop_back();
    const char* name = fork.exclusive ? "oneOf" : "anyOf";
    const Json& branches = entries_of(*fork.owner, name);
    if (shapes.size() + pending.size() + branches.size() > kMaxShapes) {
      schema.fail(*fork.owner, "it makes more than 1,000 alternatives");
    }
    for (size_t chosen = branches.size(); chosen-- > 0;) {
      PartialShape& next = pending.emplace_back(partial);
      next.add(schema, branches[chosen]);
      for (size_t other = 0; fork.exclusive && other < branches.size(); ++other) {
        if (other != chosen) next.shape.excluded.push_back({&branches[other], fork.owner, name});
      }
      schema.budget().spend(next.shape.excluded.size());
    }
  }
  return shapes;
}

std::vector<Shape> shapes_to_write(const Schema& schema, const Subschemas& parts) {
  std::vector<Shape> result;
  for (Shape& shape : shapes_of(schema, parts)) {
    require_tags(schema, shape);
    std::vector<Shape> narrowed{shape};
    const bool excludes = !shape.excluded.empty() && !schema.ignores_unenforceable();
    const Types types = excludes ? candidates(schema, shape).types : 0;
    for (const Types type : {kObject, kArray}) {
      if ((types & type) == 0) continue;
      for (const Shape::Exclusion& exclusion : shape.excluded) {
        for (const Shape& theirs : shapes_of(schema, {exclusion.schema})) {
          narrowed = set_apart(schema, std::move(narrowed), type, theirs);
        }
      }
    }
    std::ranges::move(narrowed, std::back_inserter(result));
  }
  return result;
}

Writable writable(const Schema& schema, const Shape& shape) {
  Writable result = candidates(schema, shape);
  for (const Shape::Exclusion& exclusion : shape.excluded) {
    const Json& other = *exclusion.schema;
    std::erase_if(result.values, [&](const Json* value) { return fits(schema, *value, other); });
    if (result.types == 0) continue;
    const Types covered = wholly_allowed(schema, other);
    for (const Types type : kOpenTypes) {
      if ((result.types & type & ~covered) == 0) {
        result.types &= ~type;
      } else if (!schema.ignores_unenforceable() &&
                 !Separation(schema).holds(shape, type, {&other}, 0)) {
        schema.fail(*exclusion.owner,
                    std::string_view(exclusion.keyword) == "not"
                        ? "'not' cannot be enforced here; say what is allowed instead"
                        : "'oneOf' cannot be enforced, since a value might fit two of its "
                          "alternatives; use 'anyOf'");
      }
    }
  }
  return result;
}

std::optional<Language> string_language(const Schema& schema, const Subschemas& parts) {
  std::optional<Language> result;
  for (const Json* part : parts) {
    for (const Language* language : schema.languages(*part)) {
      result = both(result ? *result : any_text(), *language, schema.budget());
    }
  }
  return result;
}

}  // namespace minnow::text::grammar
