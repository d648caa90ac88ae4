#include <algorithm>
#include <initializer_list>
#include <utility>

#include "text/jinja/expression_parser.h"
#include "text/jinja/lexer.h"
#include "text/jinja/limits.h"
#include "text/jinja/template.h"

namespace minnow::text::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(TokenStream& tokens) : tokens_(tokens), expressions_(tokens) {}

  /// Reads up to a tag that starts with one of `closers`, and stops at that word. With none, it
  /// reads to the end.
  Block block(std::initializer_list<std::string_view> closers) {
    const DepthGuard guard(depth_, kMaxSyntaxDepth);
    Block body;
    while (tokens_.peek().kind != Token::Kind::kEnd) {
      const Token& token = tokens_.take();
      Statement statement{.line = token.line};
      if (token.kind == Token::Kind::kData) {
        statement.value.constant = token.value;
      } else if (token.kind == Token::Kind::kOutputBegin) {
        statement.value = expressions_.tuple();
        tokens_.expect_tag_end();
      } else if (std::any_of(closers.begin(), closers.end(),
                             [&](std::string_view word) { return tokens_.at(word); })) {
        return body;
      } else {
        read_tag(statement);
        tokens_.expect_tag_end();
      }
      body.push_back(std::move(statement));
    }
    if (closers.size() > 0) tokens_.unexpected(fmt::format("'{}'", *closers.begin()));
    return body;
  }

 private:
  /// Each reader below stops at the end of its statement's last tag.
  void read_tag(Statement& statement) {
    if (tokens_.accept("if")) return read_if(statement);
    if (tokens_.accept("for")) return read_for(statement);
    if (tokens_.accept("set")) return read_set(statement);
    if (tokens_.accept("macro")) return read_macro(statement);
    if (tokens_.accept("call")) return read_call(statement);
    if (tokens_.accept("filter")) return read_filter(statement);
    if (tokens_.accept("with")) return read_scope(statement, "endwith");
    if (tokens_.accept("generation")) return read_scope(statement, "endgeneration");
    if (!tokens_.at("break") && !tokens_.at("continue")) tokens_.unexpected("a known tag");
    if (!in_loop_) fail("'{}' is outside a loop", tokens_.peek().spelling);
    statement.kind =
        tokens_.take().spelling == "break" ? Statement::Kind::kBreak : Statement::Kind::kContinue;
  }

  Block body_before(std::initializer_list<std::string_view> closers, bool in_loop) {
    tokens_.accept(":");
    tokens_.expect_tag_end();
    const bool outer = std::exchange(in_loop_, in_loop);
    Block body = block(closers);
    in_loop_ = outer;
    return body;
  }

  Block body_through(std::string_view closer, bool in_loop) {
    Block body = body_before({closer}, in_loop);
    tokens_.take();
    return body;
  }

  void read_else(Statement& statement, std::string_view closer) {
    if (tokens_.accept("else")) {
      statement.branches.push_back({std::nullopt, body_before({closer}, in_loop_)});
    }
    tokens_.expect(closer);
  }

  void read_if(Statement& statement) {
    statement.kind = Statement::Kind::kIf;
    do {
      statement.branches.push_back(
          {expressions_.tuple(false), body_before({"endif", "elif", "else"}, in_loop_)});
    } while (tokens_.accept("elif"));
    read_else(statement, "endif");
  }

  void read_for(Statement& statement) {
    statement.kind = Statement::Kind::kFor;
    statement.target = expressions_.target();
    tokens_.expect("in");
    statement.value = expressions_.tuple(false);
    if (tokens_.accept("if")) statement.condition = expressions_.expression();
    statement.recursive = tokens_.accept("recursive");
    statement.body = body_before({"endfor", "else"}, true);
    read_else(statement, "endfor");
  }

  Expression filters_after(Expression subject) {
    while (tokens_.accept("|")) subject = expressions_.filter(std::move(subject));
    return subject;
  }

  void read_set(Statement& statement) {
    statement.target = expressions_.target();
    if (tokens_.accept("=")) {
      statement.kind = Statement::Kind::kSet;
      statement.value = expressions_.tuple();
      return;
    }
    statement.kind = Statement::Kind::kSetBlock;
    statement.value = filters_after({.kind = Expression::Kind::kCaptured});
    statement.body = body_through("endset", in_loop_);
  }

  void read_filter(Statement& statement) {
    statement.kind = Statement::Kind::kFilter;
    statement.value = filters_after(expressions_.filter({.kind = Expression::Kind::kCaptured}));
    statement.body = body_through("endfilter", in_loop_);
  }

  std::vector<Parameter> parameters() {
    std::vector<Parameter> result;
    while (tokens_.peek().kind == Token::Kind::kName) {
      result.push_back({tokens_.expect_name()});
      if (tokens_.accept("=")) result.back().initial = expressions_.expression();
      if (!tokens_.accept(",")) break;
    }
    return result;
  }

  std::vector<Parameter> signature() {
    tokens_.expect("(");
    std::vector<Parameter> result = parameters();
    tokens_.expect(")");
    return result;
  }

  void read_macro(Statement& statement) {
    statement.kind = Statement::Kind::kMacro;
    statement.target = {.kind = Expression::Kind::kVariable, .name = tokens_.expect_name()};
    statement.parameters = signature();
    statement.body = body_through("endmacro", false);
  }

  void read_call(Statement& statement) {
    statement.kind = Statement::Kind::kCall;
    if (tokens_.at("(")) statement.parameters = signature();
    statement.value = expressions_.expression();
    if (statement.value.kind != Expression::Kind::kCall) fail("'call' needs a call");
    statement.body = body_through("endcall", false);
  }

  void read_scope(Statement& statement, std::string_view closer) {
    statement.kind = Statement::Kind::kScope;
    statement.parameters = parameters();
    statement.body = body_through(closer, in_loop_);
  }

  TokenStream& tokens_;
  ExpressionParser expressions_;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Block parse_template(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    throw Error(ErrorCode::kBadModel, "the chat template has {} bytes; the limit is {}",
                source.size(), kMaxSourceBytes);
  }
  TokenStream tokens;
  try {
    tokens.read(source);
    return StatementParser(tokens).block({});
  } catch (const Error& error) {
    throw Error(ErrorCode::kBadModel, "chat template, line {}: {}", tokens.line(), error.what());
  }
}

}  // namespace minnow::text::jinja
