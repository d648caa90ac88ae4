#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace minnow::text::jinja {

/// Jinja's expression grammar, by recursive descent.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  [[nodiscard]] Expression expression();
  /// Commas make a tuple. Without `conditional`, an `if` is left for the statement.
  [[nodiscard]] Expression tuple(bool conditional = true);
  /// What `for` and `set` assign to.
  [[nodiscard]] Expression target();
  /// `name(arguments)`, applied to `subject`.
  [[nodiscard]] Expression filter(Expression subject);

 private:
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(int level);
  Expression signed_operand();
  Expression primary();
  Expression name_or_keyword();
  Expression bracketed(Expression::Kind kind, std::string_view closer);
  Expression with_suffixes(Expression owner);
  Expression with_filters(Expression subject);
  Expression subscript(Expression owner);
  Expression test(Expression subject);
  Expression single_target();
  Expression comma_separated(FunctionRef<Expression()> element);
  Expression argument();
  void add_arguments(Expression& call);
  std::optional<Operator> accept_operator(int level);

  TokenStream& tokens_;
  int depth_ = 0;
};

}  // namespace minnow::text::jinja
