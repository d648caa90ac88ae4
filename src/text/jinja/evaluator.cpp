#include "text/jinja/evaluator.h"

#include <span>

#include "text/jinja/limits.h"

namespace minnow::text::jinja {

using Kind = Expression::Kind;

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  StepBudget::spend();
  const DepthGuard guard(depth_, kMaxEvaluationDepth);
  switch (expression.kind) {
    case Kind::kConstant: return expression.constant;
    case Kind::kVariable: return variable(expression.name, scope);
    case Kind::kCaptured: return scope.captured;
    case Kind::kList: return operand_values(expression, scope);
    case Kind::kTuple: return {operand_values(expression, scope), Value::Kind::kTuple};
    case Kind::kDict: return dict(expression, scope);
    case Kind::kSlice: return slice(expression, scope);
    default: return apply_to_first(expression, evaluate(expression.operands[0], scope), scope);
  }
}

Value Evaluator::apply_to_first(const Expression& expression, const Value& first,
                                const Scope& scope) {
  const auto operand = [&](size_t index) { return evaluate(expression.operands[index], scope); };
  const Text& name = expression.name;
  switch (expression.kind) {
    case Kind::kAttribute: return get_attribute(first, name);
    case Kind::kItem: return get_item(first, operand(1));
    case Kind::kCall: return first.object().call(arguments(expression, scope));
    case Kind::kFilter: return apply_filter(name.view(), first, arguments(expression, scope));
    case Kind::kTest: return apply_test(name.view(), first, arguments(expression, scope));
    case Kind::kNot: return !first.truth();
    case Kind::kAnd: return first.truth() ? operand(1) : first;
    case Kind::kOr: return first.truth() ? first : operand(1);
    case Kind::kConditional: return operand(first.truth() ? 1 : 2);
    case Kind::kArithmetic: return apply_operator(expression.operators[0], first, operand(1));
    case Kind::kComparison: return compare(expression, first, scope);
    default: return first;  // An argument's value.
  }
}

Value Evaluator::variable(const Text& name, const Scope& scope) {
  for (const Scope* level = &scope; level != nullptr; level = level->parent.get()) {
    if (const Value* value = find_entry(level->variables, name.view())) return *value;
  }
  return globals_.find(name);
}

Items Evaluator::operand_values(const Expression& expression, const Scope& scope) {
  Items values;
  values.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  return values;
}

Value Evaluator::dict(const Expression& expression, const Scope& scope) {
  const Items values = operand_values(expression, scope);
  Entries entries;
  for (size_t i = 0; i < values.size(); i += 2) set_entry(entries, values[i], values[i + 1]);
  return entries;
}

Value Evaluator::slice(const Expression& expression, const Scope& scope) {
  const Items values = operand_values(expression, scope);
  return get_slice(values[0], values[1], values[2], values[3]);
}

bool Evaluator::compare(const Expression& chain, Value left, const Scope& scope) {
  for (size_t i = 0; i < chain.operators.size(); ++i) {
    Value right = evaluate(chain.operands[i + 1], scope);
    if (!apply_operator(chain.operators[i], left, right).truth()) return false;
    left = std::move(right);
  }
  return true;
}

Arguments Evaluator::arguments(const Expression& call, const Scope& scope) {
  Arguments result;
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    Value value = evaluate(argument, scope);
    if (argument.kind == Kind::kNamed) {
      set_entry(result.named, argument.name, std::move(value));
    } else if (argument.kind != Kind::kSpread) {
      result.positional.push_back(std::move(value));
    } else if (argument.name.view() == "**") {
      for (const auto& [name, item] : value.entries()) set_entry(result.named, name.text(), item);
    } else {
      for (Value& item : iterate(value)) result.positional.push_back(std::move(item));
    }
  }
  return result;
}

void Evaluator::assign(const Expression& target, const Value& value, Scope& scope) {
  if (target.kind == Kind::kVariable) return set_entry(scope.variables, target.name, value);
  if (target.kind == Kind::kAttribute) {
    return evaluate(target.operands[0], scope).object().assign(target.name, value);
  }
  const Items items = iterate(value);
  if (items.size() != target.operands.size()) {
    fail("cannot unpack {} values into {} names", items.size(), target.operands.size());
  }
  for (size_t i = 0; i < items.size(); ++i) assign(target.operands[i], items[i], scope);
}

}  // namespace minnow::text::jinja
