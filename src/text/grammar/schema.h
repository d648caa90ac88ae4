#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "text/grammar/language.h"

namespace minnow::text::grammar {

/// Parts of one schema, all of which a value must fit.
using Subschemas = std::vector<const Json*>;

/// Null if `schema` is not an object or lacks the keyword.
[[nodiscard]] const Json* keyword(const Json& schema, const char* name);

/// What to do about a keyword that cannot be enforced, is misspelt or is null.
enum class Unenforceable : uint8_t { kRefuse, kIgnore };

/// A JSON Schema whose keywords have been checked, with its references resolved and its patterns
/// compiled. It borrows its arguments. Faults throw kInvalidArgument, with `name` and the place.
class Schema {
 public:
  Schema(const Json& root, std::string name, Unenforceable policy, Budget& budget);

  [[nodiscard]] const Json& root() const { return root_; }
  [[nodiscard]] Budget& budget() const { return budget_; }
  [[nodiscard]] bool ignores_unenforceable() const { return policy_ == Unenforceable::kIgnore; }

  /// What `$ref`, `allOf` and the dependencies of properties add to a subschema.
  [[nodiscard]] Subschemas included_by(const Json& part) const;

  /// Keeps a subschema of Minnow's own making for as long as the schema lasts. Equal ones are one.
  [[nodiscard]] const Json& derive(Json part) const;
  /// A subschema by which an object must have the property, or must lack it.
  [[nodiscard]] const Json& requiring(const std::string& name) const;
  [[nodiscard]] const Json& forbidding(const std::string& name) const;
  [[nodiscard]] bool is_derived(const Json& part) const { return derived_parts_.contains(&part); }

  /// The languages of its `pattern` and `format`.
  [[nodiscard]] std::vector<const Language*> languages(const Json& part) const;
  /// Of a key of `patternProperties`; null if it is ignored.
  [[nodiscard]] const Language* pattern(const std::string& source) const;

  [[noreturn]] void fail(const Json& part, std::string_view message) const;
  /// Fails, unless what cannot be enforced is ignored.
  void refuse(const Json& part, std::string_view message) const;

 private:
  void note(const Json& part, const Json& parent, std::string_view path);
  void check(const Json& part);
  void check_keyword(const Json& part, const std::string& name, const Json& value);
  void check_enforceable(const Json& part, const std::string& name, const Json& value);
  void note_children(const Json& part, const std::string& name, const Json& value);
  void note_dependencies(const Json& part, const std::string& name, const Json& entries);
  void compile(const Json& part, std::string_view name, const std::string& source);
  void resolve(const Json& part, const std::string& reference);
  int nesting(const Json& part, int depth, std::map<const Json*, int>& known) const;

  const Json& root_;
  std::string name_;
  Unenforceable policy_;
  Budget& budget_;
  std::map<const Json*, std::string> places_;   // As JSON pointers.
  Subschemas found_;                            // In the order in which they are checked.
  std::map<const Json*, Subschemas> included_;  // By anything but `allOf`.
  std::vector<std::shared_ptr<const Json>> dependencies_;  // Each restated as an `anyOf`.
  mutable std::map<std::string, std::shared_ptr<const Json>> derived_;  // By their texts.
  mutable std::set<const Json*> derived_parts_;
  std::map<std::string, Language> patterns_;
};

}  // namespace minnow::text::grammar
