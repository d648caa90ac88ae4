#include <array>

#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

// Jinja's tests: what follows `is`.

namespace minnow::text::jinja {
namespace {

template <Value::Kind... kKinds>
Value is_kind(const Value& self, const Arguments& /*arguments*/) {
  return ((self.kind() == kKinds) || ...);
}

Value is_defined(const Value& self, const Arguments& /*arguments*/) { return !self.is_undefined(); }

template <bool kTruth>
Value is_boolean(const Value& self, const Arguments& /*arguments*/) {
  return self.kind() == Value::Kind::kBool && self.truth() == kTruth;
}

template <Operator kOperator>
Value compares(const Value& self, const Arguments& arguments) {
  return apply_operator(kOperator, self, arguments.required(0, "other"));
}

Value is_same_as(const Value& self, const Arguments& arguments) {
  const Value& other = arguments.required(0, "other");
  return self.kind() == other.kind() && equal(self, other);
}

Value is_divisible_by(const Value& self, const Arguments& arguments) {
  return !apply_operator(Operator::kModulo, self, arguments.required(0, "num")).truth();
}

template <int64_t kRemainder>
Value has_parity(const Value& self, const Arguments& /*arguments*/) {
  return equal(apply_operator(Operator::kModulo, self, int64_t{2}), kRemainder);
}

template <bool kUpper>
Value has_case(const Value& self, const Arguments& arguments) {
  const Value text = to_text(self);
  return find_method(text, kUpper ? "isupper" : "islower")(text, arguments);
}

// Jinja's Undefined has a length, items and a call operator, so it passes the tests for them.
constexpr auto kTests = std::to_array<NamedBuiltin>({
    {"defined", is_defined},
    {"undefined", is_kind<Value::Kind::kUndefined>},
    {"none", is_kind<Value::Kind::kNone>},
    {"string", is_kind<Value::Kind::kText>},
    {"mapping", is_kind<Value::Kind::kDict>},
    {"boolean", is_kind<Value::Kind::kBool>},
    {"integer", is_kind<Value::Kind::kInteger>},
    {"float", is_kind<Value::Kind::kFloat>},
    {"number", is_kind<Value::Kind::kBool, Value::Kind::kInteger, Value::Kind::kFloat>},
    {"callable", is_kind<Value::Kind::kUndefined, Value::Kind::kObject>},
    {"sequence", is_kind<Value::Kind::kUndefined, Value::Kind::kText, Value::Kind::kList,
                         Value::Kind::kTuple, Value::Kind::kDict>},
    {"iterable", is_kind<Value::Kind::kUndefined, Value::Kind::kText, Value::Kind::kList,
                         Value::Kind::kTuple, Value::Kind::kDict, Value::Kind::kGenerator>},
    {"true", is_boolean<true>},
    {"false", is_boolean<false>},
    {"sameas", is_same_as},
    {"divisibleby", is_divisible_by},
    {"even", has_parity<0>},
    {"odd", has_parity<1>},
    {"lower", has_case<false>},
    {"upper", has_case<true>},
    {"in", compares<Operator::kIn>},
    {"==", compares<Operator::kEqual>},
    {"eq", compares<Operator::kEqual>},
    {"equalto", compares<Operator::kEqual>},
    {"!=", compares<Operator::kNotEqual>},
    {"ne", compares<Operator::kNotEqual>},
    {"<", compares<Operator::kLess>},
    {"lt", compares<Operator::kLess>},
    {"lessthan", compares<Operator::kLess>},
    {"<=", compares<Operator::kLessEqual>},
    {"le", compares<Operator::kLessEqual>},
    {">", compares<Operator::kGreater>},
    {"gt", compares<Operator::kGreater>},
    {"greaterthan", compares<Operator::kGreater>},
    {">=", compares<Operator::kGreaterEqual>},
    {"ge", compares<Operator::kGreaterEqual>},
});

}  // namespace

bool apply_test(std::string_view name, const Value& self, const Arguments& arguments) {
  const Builtin test = find_builtin(kTests, name);
  if (test == nullptr) fail("there is no test named '{}'", name);
  return test(self, arguments).truth();
}

}  // namespace minnow::text::jinja
