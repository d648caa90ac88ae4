#pragma once

#include <memory>

#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

namespace minnow::text::jinja {

/// The variables of the template, or of one macro call, loop pass or block.
struct Scope {
  Entries variables;
  std::shared_ptr<Scope> parent;
  Text captured;  // What Expression::Kind::kCaptured stands for.
};

/// Gives expressions their values during one rendering.
class Evaluator {
 public:
  [[nodiscard]] Value evaluate(const Expression& expression, const Scope& scope);
  /// The arguments of a call, a filter or a test.
  [[nodiscard]] Arguments arguments(const Expression& call, const Scope& scope);
  void assign(const Expression& target, const Value& value, Scope& scope);

  /// Statements count towards the same limit, since macros let the two recurse through each other.
  [[nodiscard]] int& depth() { return depth_; }

 private:
  Value variable(const Text& name, const Scope& scope);
  Items operand_values(const Expression& expression, const Scope& scope);
  Value dict(const Expression& expression, const Scope& scope);
  Value slice(const Expression& expression, const Scope& scope);
  Value apply_to_first(const Expression& expression, const Value& first, const Scope& scope);
  bool compare(const Expression& chain, Value left, const Scope& scope);

  Globals globals_;
  int depth_ = 0;
};

}  // namespace minnow::text::jinja
