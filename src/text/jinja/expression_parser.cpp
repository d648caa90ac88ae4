#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>

#include "text/jinja/limits.h"

namespace minnow::text::jinja {
namespace {

using Kind = Expression::Kind;

struct OperatorSpelling {
  std::string_view spelling;
  Operator op;
  int level;  // Higher binds tighter.
};

constexpr int kComparisonLevel = 0;
constexpr int kTightestLevel = 4;
constexpr auto kOperators = std::to_array<OperatorSpelling>({
    {"==", Operator::kEqual, 0},
    {"!=", Operator::kNotEqual, 0},
    {"<", Operator::kLess, 0},
    {"<=", Operator::kLessEqual, 0},
    {">", Operator::kGreater, 0},
    {">=", Operator::kGreaterEqual, 0},
    {"in", Operator::kIn, 0},
    {"+", Operator::kAdd, 1},
    {"-", Operator::kSubtract, 1},
    {"~", Operator::kConcatenate, 2},
    {"*", Operator::kMultiply, 3},
    {"/", Operator::kDivide, 3},
    {"//", Operator::kFloorDivide, 3},
    {"%", Operator::kModulo, 3},
    {"**", Operator::kPower, 4},
});

void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) {
    fail("an expression nests more than {} levels deep", kMaxExpressionHeight);
  }
  parent.operands.push_back(std::move(operand));
}

template <typename... Operands>
Expression node(Kind kind, Operands... operands) {
  Expression result{.kind = kind};
  (add_operand(result, std::move(operands)), ...);
  return result;
}

Expression named(Text name, Expression expression) {
  expression.name = std::move(name);
  return expression;
}

Expression constant(Value value) { return {.constant = std::move(value)}; }

}  // namespace

Expression ExpressionParser::expression() {
  const DepthGuard guard(depth_, kMaxSyntaxDepth);
  Expression result = disjunction();
  while (tokens_.accept("if")) {
    Expression condition = disjunction();
    Expression otherwise = tokens_.accept("else") ? expression() : constant({});
    result =
        node(Kind::kConditional, std::move(condition), std::move(result), std::move(otherwise));
  }
  return result;
}

Expression ExpressionParser::comma_separated(FunctionRef<Expression()> element) {
  Expression first = element();
  if (!tokens_.at(",")) return first;
  Expression result = node(Kind::kTuple, std::move(first));
  while (tokens_.accept(",") && !tokens_.at(")") && !tokens_.at("in") &&
         tokens_.peek().kind != Token::Kind::kTagEnd) {
    add_operand(result, element());
  }
  return result;
}

Expression ExpressionParser::tuple(bool conditional) {
  return comma_separated([&] { return conditional ? expression() : disjunction(); });
}

Expression ExpressionParser::target() {
  const DepthGuard guard(depth_, kMaxSyntaxDepth);
  return comma_separated([&] { return single_target(); });
}

Expression ExpressionParser::single_target() {
  if (tokens_.accept("(")) {
    Expression inner = target();
    tokens_.expect(")");
    return inner;
  }
  Expression variable = named(tokens_.expect_name(), node(Kind::kVariable));
  if (!tokens_.accept(".")) return variable;
  return named(tokens_.expect_name(), node(Kind::kAttribute, std::move(variable)));
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (tokens_.accept("or")) result = node(Kind::kOr, std::move(result), conjunction());
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (tokens_.accept("and")) result = node(Kind::kAnd, std::move(result), negation());
  return result;
}

Expression ExpressionParser::negation() {
  if (!tokens_.accept("not")) return comparison();
  const DepthGuard guard(depth_, kMaxSyntaxDepth);
  return node(Kind::kNot, negation());
}

std::optional<Operator> ExpressionParser::accept_operator(int level) {
  if (level == kComparisonLevel && tokens_.at("in", 1) && tokens_.accept("not")) {
    tokens_.take();
    return Operator::kNotIn;
  }
  for (const OperatorSpelling& entry : kOperators) {
    if (entry.level == level && tokens_.accept(entry.spelling)) return entry.op;
  }
  return std::nullopt;
}

Expression ExpressionParser::comparison() {
  Expression first = arithmetic(kComparisonLevel + 1);
  std::optional<Operator> op = accept_operator(kComparisonLevel);
  if (!op) return first;
  Expression chain = node(Kind::kComparison, std::move(first));
  for (; op; op = accept_operator(kComparisonLevel)) {
    chain.operators.push_back(*op);
    add_operand(chain, arithmetic(kComparisonLevel + 1));
  }
  return chain;
}

Expression ExpressionParser::arithmetic(int level) {
  if (level > kTightestLevel) return with_filters(signed_operand());
  Expression result = arithmetic(level + 1);
  while (const std::optional<Operator> op = accept_operator(level)) {
    result = node(Kind::kArithmetic, std::move(result), arithmetic(level + 1));
    result.operators = {*op};
  }
  return result;
}

Expression ExpressionParser::signed_operand() {
  const bool negative = tokens_.accept("-");
  if (!negative && !tokens_.accept("+")) return with_suffixes(primary());
  const DepthGuard guard(depth_, kMaxSyntaxDepth);
  // Multiplying by 1 or -1 keeps the operand's type, and the sign of zero.
  Expression result =
      node(Kind::kArithmetic, signed_operand(), constant(int64_t{negative ? -1 : 1}));
  result.operators = {Operator::kMultiply};
  return result;
}

Expression ExpressionParser::primary() {
  if (tokens_.peek().kind == Token::Kind::kName) return name_or_keyword();
  if (tokens_.accept("[")) return bracketed(Kind::kList, "]");
  if (tokens_.accept("{")) return bracketed(Kind::kDict, "}");
  if (tokens_.accept("(")) {
    Expression inner = tokens_.at(")") ? node(Kind::kTuple) : tuple();
    tokens_.expect(")");
    return inner;
  }
  if (tokens_.peek().kind != Token::Kind::kConstant) tokens_.unexpected("an expression");
  if (!tokens_.peek().value.is_text()) return constant(tokens_.take().value);
  TextBuilder adjacent;
  while (tokens_.peek().value.is_text()) adjacent.append(tokens_.take().value.text());
  return constant(adjacent.finish());
}

Expression ExpressionParser::name_or_keyword() {
  if (tokens_.accept("true") || tokens_.accept("True")) return constant(true);
  if (tokens_.accept("false") || tokens_.accept("False")) return constant(false);
  if (tokens_.accept("none") || tokens_.accept("None")) return constant(Value::none());
  return named(tokens_.expect_name(), node(Kind::kVariable));
}

Expression ExpressionParser::bracketed(Kind kind, std::string_view closer) {
  Expression result = node(kind);
  while (!tokens_.at(closer)) {
    add_operand(result, expression());
    if (kind == Kind::kDict) {
      tokens_.expect(":");
      add_operand(result, expression());
    }
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(closer);
  return result;
}

Expression ExpressionParser::with_suffixes(Expression owner) {
  while (true) {
    if (tokens_.accept("[")) {
      owner = subscript(std::move(owner));
    } else if (tokens_.at("(")) {
      owner = node(Kind::kCall, std::move(owner));
      add_arguments(owner);
    } else if (!tokens_.accept(".")) {
      return owner;
    } else if (tokens_.peek().value.is_integral()) {
      owner = node(Kind::kItem, std::move(owner), constant(tokens_.take().value));
    } else {
      owner = named(tokens_.expect_name(), node(Kind::kAttribute, std::move(owner)));
    }
  }
}

Expression ExpressionParser::subscript(Expression owner) {
  const auto bound = [&] {
    return tokens_.at(":") || tokens_.at("]") ? constant(Value::none()) : expression();
  };
  Expression result = node(Kind::kItem, std::move(owner), tokens_.at(":") ? bound() : tuple());
  if (tokens_.accept(":")) {
    result.kind = Kind::kSlice;
    add_operand(result, bound());
    add_operand(result, tokens_.accept(":") ? bound() : constant(Value::none()));
  }
  tokens_.expect("]");
  return result;
}

Expression ExpressionParser::with_filters(Expression subject) {
  while (true) {
    if (tokens_.accept("|")) {
      subject = filter(std::move(subject));
    } else if (tokens_.accept("is")) {
      subject = test(std::move(subject));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = named(tokens_.expect_name(), node(Kind::kFilter, std::move(subject)));
  if (tokens_.at("(")) add_arguments(result);
  return result;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = tokens_.accept("not");
  Expression result = named(tokens_.expect_name(), node(Kind::kTest, std::move(subject)));
  const Token::Kind next = tokens_.peek().kind;
  const bool keyword =
      tokens_.at("else") || tokens_.at("or") || tokens_.at("and") || tokens_.at("if");
  if (tokens_.at("(")) {
    add_arguments(result);
  } else if (next == Token::Kind::kConstant || (next == Token::Kind::kName && !keyword) ||
             tokens_.at("[") || tokens_.at("{")) {
    add_operand(result, with_suffixes(primary()));
  }
  if (negated) return node(Kind::kNot, std::move(result));
  return result;
}

Expression ExpressionParser::argument() {
  if (tokens_.at("*") || tokens_.at("**")) {
    const Text stars(tokens_.take().spelling);
    return named(stars, node(Kind::kSpread, expression()));
  }
  if (!tokens_.at("=", 1)) return expression();
  const Text name = tokens_.expect_name();
  tokens_.take();
  return named(name, node(Kind::kNamed, expression()));
}

void ExpressionParser::add_arguments(Expression& call) {
  tokens_.expect("(");
  while (!tokens_.at(")")) {
    add_operand(call, argument());
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(")");
}

}  // namespace minnow::text::jinja
