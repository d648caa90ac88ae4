#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "text/grammar/shapes.h"
#include "text/grammar/spacing.h"
#include "text/grammar/speller.h"
#include "text/output/notation.h"

namespace minnow::text::grammar {

/// Adds to a grammar the JSON that is valid by one schema, or the same values in another notation.
class JsonRules {
 public:
  /// `mark` is the rule for the notation's mark, if it has one.
  JsonRules(const Schema& schema, Grammar& grammar, Speller& speller, const Spacing& spacing,
            const Notation& notation = {}, RuleId mark = Grammar::kNothing);

  /// The values, of these types only, that fit the subschemas.
  [[nodiscard]] RuleId value(const Subschemas& parts, Types types = kAnyType);

  /// The whole schema's objects, as the notation writes a call's arguments.
  [[nodiscard]] RuleId arguments();

  /// An object's members in another syntax: each is `member(names, schemas)`, and `separator` parts
  /// them. A required property comes before those that the schema lists after it; the order is
  /// otherwise free, so that a property that the model has passed over is not lost.
  using MemberRule = FunctionRef<RuleId(const Language& names, const Subschemas& schemas)>;
  [[nodiscard]] RuleId members(const Shape& shape, RuleId separator, MemberRule member);

  /// The strings that are among `within` and may be written for the shape.
  [[nodiscard]] Language strings(const Shape& shape, const Language& within);

 private:
  using Request = std::pair<Subschemas, Types>;

  RuleId shape_rule(const Shape& shape, Types types);
  RuleId constants(const std::vector<const Json*>& values);
  RuleId spaced_value(const Json& value);
  RuleId number_rule(const Subschemas& parts);
  RuleId string_rule(const Shape& shape);
  RuleId array_rule(const Subschemas& parts);
  std::optional<RuleId> set_item(const Subschemas& parts, int32_t least);
  RuleId object_rule(const Shape& shape);
  RuleId other_members(const Shape& shape, const std::vector<Property>& named, MemberRule member);
  RuleId enclosed(RuleId opening, RuleId contents, RuleId closing);
  RuleId quoted(const Language& language, Spelling spelling = Spelling::kInJsonString);
  RuleId key(const Language& names);
  RuleId bare_key(const Language& names);
  [[nodiscard]] bool writes(Notation::Kind kind) const { return notation_.kind == kind; }

  const Schema& schema_;
  Grammar& grammar_;
  Speller& speller_;
  Spacing spacing_;
  Notation notation_;
  RuleId mark_;
  Language unmarked_;     // The texts that do not hold the mark.
  Language plain_names_;  // Those that a notation other than JSON can write without quotes.
  std::map<Request, RuleId> values_;
  std::vector<std::pair<const Request*, RuleId>> unfilled_;
  bool filling_ = false;
  std::map<NumberRules, RuleId> numbers_;
};

}  // namespace minnow::text::grammar
