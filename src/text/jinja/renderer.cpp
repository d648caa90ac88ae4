#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "text/jinja/evaluator.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"
#include "text/jinja/template.h"

namespace minnow::text::jinja {
namespace {

using ScopePointer = std::shared_ptr<Scope>;

enum class Flow { kNext, kBreak, kContinue };

ScopePointer inner_scope(const ScopePointer& parent) {
  StepBudget::spend();
  return std::make_shared<Scope>(Scope{.parent = parent});
}

/// Macros and loops refer to their scope weakly, because the scope also holds them.
ScopePointer revive(const std::weak_ptr<Scope>& scope) {
  ScopePointer alive = scope.lock();
  if (!alive) fail("a macro or a loop is called after its block has ended");
  return alive;
}

/// The `loop` variable.
class Loop final : public Object {
 public:
  using Recursion = std::function<Value(const Value& items)>;

  Loop(Value items, int64_t level, Recursion recursion)
      : items_(std::move(items)), level_(level), recursion_(std::move(recursion)) {}

  void move_to(int64_t index) { index_ = index; }

  [[nodiscard]] Value attribute(const Text& text) const override {
    const std::string_view name = text.view();
    const Items& items = items_.items();
    const int64_t left = std::ssize(items) - index_ - 1;
    if (name == "index0") return index_;
    if (name == "index") return index_ + 1;
    if (name == "first") return index_ == 0;
    if (name == "last") return left == 0;
    if (name == "length") return Value::count(items.size());
    if (name == "revindex0") return left;
    if (name == "revindex") return left + 1;
    if (name == "depth0") return level_;
    if (name == "depth") return level_ + 1;
    if (name == "previtem" && index_ > 0) return items[index_ - 1];
    if (name == "nextitem" && left > 0) return items[index_ + 1];
    if (name != "cycle") return Value::undefined(text);
    return make_function([index = static_cast<size_t>(index_)](const Arguments& arguments) {
      return arguments.required(index % std::max<size_t>(arguments.positional.size(), 1), "item");
    });
  }

  Value call(const Arguments& arguments) override {
    if (!recursion_) fail("only a loop that is marked 'recursive' can be called");
    return recursion_(arguments.required(0, "iterable"));
  }

 private:
  Value items_;
  int64_t level_;
  Recursion recursion_;
  int64_t index_ = 0;
};

class Renderer {
 public:
  Flow run(const Block& body, const ScopePointer& scope, TextBuilder& out) {
    const DepthGuard guard(evaluator_.depth(), kMaxEvaluationDepth);
    for (const Statement& statement : body) {
      line_ = statement.line;
      if (const Flow flow = execute(statement, scope, out); flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

  /// That of the statement that is running.
  [[nodiscard]] int line() const { return line_; }

 private:
  Flow execute(const Statement& statement, const ScopePointer& scope, TextBuilder& out) {
    switch (statement.kind) {
      case Statement::Kind::kOutput:
        out.append(to_text(evaluator_.evaluate(statement.value, *scope)));
        break;
      case Statement::Kind::kSet:
        evaluator_.assign(statement.target, evaluator_.evaluate(statement.value, *scope), *scope);
        break;
      case Statement::Kind::kMacro:
        evaluator_.assign(statement.target, macro(statement, scope), *scope);
        break;
      case Statement::Kind::kCall: run_call(statement, scope, out); break;
      case Statement::Kind::kIf: return run_branch(statement, scope, out);
      case Statement::Kind::kFor:
        return run_loop(statement, evaluator_.evaluate(statement.value, *scope), 0, scope, out);
      case Statement::Kind::kSetBlock:
      case Statement::Kind::kFilter: return run_captured(statement, scope, out);
      case Statement::Kind::kScope: return run_scoped(statement, scope, out);
      case Statement::Kind::kBreak: return Flow::kBreak;
      case Statement::Kind::kContinue: return Flow::kContinue;
    }
    return Flow::kNext;
  }

  Flow run_branch(const Statement& statement, const ScopePointer& scope, TextBuilder& out) {
    for (const Branch& branch : statement.branches) {
      if (!branch.condition || evaluator_.evaluate(*branch.condition, *scope).truth()) {
        return run(branch.body, scope, out);
      }
    }
    return Flow::kNext;
  }

  Value loop_items(const Statement& statement, const Value& source, const ScopePointer& scope) {
    if (!statement.condition) return source.has_items() ? source : iterate(source);
    const ScopePointer trial = inner_scope(scope);
    Items kept;
    for (const Value& item : iterate(source)) {
      evaluator_.assign(statement.target, item, *trial);
      if (evaluator_.evaluate(*statement.condition, *trial).truth()) kept.push_back(item);
    }
    return kept;
  }

  Loop::Recursion recursion(const Statement& statement, int64_t level, const ScopePointer& scope) {
    if (!statement.recursive) return nullptr;
    return [this, &statement, level, home = std::weak_ptr(scope)](const Value& items) {
      TextBuilder out;
      run_loop(statement, items, level + 1, revive(home), out);
      return out.finish();
    };
  }

  Flow run_loop(const Statement& statement, const Value& source, int64_t level,
                const ScopePointer& scope, TextBuilder& out) {
    const Value items = loop_items(statement, source, scope);
    const ScopePointer pass = inner_scope(scope);
    if (items.items().empty()) return run_branch(statement, pass, out);
    const auto loop = std::make_shared<Loop>(items, level, recursion(statement, level, scope));
    const Value loop_variable(loop, items);
    for (int64_t i = 0; i < std::ssize(items.items()); ++i) {
      StepBudget::spend();
      loop->move_to(i);
      pass->variables.clear();
      pass->variables.emplace_back(loop_name_, loop_variable);
      evaluator_.assign(statement.target, items.items()[i], *pass);
      if (run(statement.body, pass, out) == Flow::kBreak) break;
    }
    return Flow::kNext;
  }

  Flow run_captured(const Statement& statement, const ScopePointer& scope, TextBuilder& out) {
    const ScopePointer inner = inner_scope(scope);
    TextBuilder captured;
    if (const Flow flow = run(statement.body, inner, captured); flow != Flow::kNext) return flow;
    inner->captured = captured.finish();
    const Value value = evaluator_.evaluate(statement.value, *inner);
    if (statement.kind == Statement::Kind::kFilter) {
      out.append(to_text(value));
    } else {
      evaluator_.assign(statement.target, value, *scope);
    }
    return Flow::kNext;
  }

  Value initial_value(const Parameter& parameter, const Scope& scope) {
    return parameter.initial ? evaluator_.evaluate(*parameter.initial, scope)
                             : Value::undefined(parameter.name);
  }

  Flow run_scoped(const Statement& statement, const ScopePointer& scope, TextBuilder& out) {
    const ScopePointer inner = inner_scope(scope);
    for (const Parameter& parameter : statement.parameters) {
      set_entry(inner->variables, parameter.name, initial_value(parameter, *scope));
    }
    return run(statement.body, inner, out);
  }

  /// Arguments that match no parameter become `varargs` and `kwargs`.
  void bind(const std::vector<Parameter>& parameters, const Arguments& arguments, Scope& scope) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Value* given = arguments.find(i, parameters[i].name.view());
      set_entry(scope.variables, parameters[i].name,
                given != nullptr ? *given : initial_value(parameters[i], scope));
    }
    Entries other_named;
    for (const auto& [name, value] : arguments.named) {
      if (find_entry(scope.variables, name) != nullptr) continue;
      (equal(name, caller_name_) ? scope.variables : other_named).emplace_back(name, value);
    }
    const Items& positional = arguments.positional;
    Items other_positional(positional.begin() + std::min(parameters.size(), positional.size()),
                           positional.end());
    scope.variables.emplace_back(varargs_name_,
                                 Value(std::move(other_positional), Value::Kind::kTuple));
    scope.variables.emplace_back(kwargs_name_, std::move(other_named));
  }

  Value macro(const Statement& statement, const ScopePointer& scope) {
    return make_function([this, &statement, home = std::weak_ptr(scope)](const Arguments& given) {
      // Defaults can call the macro again before its body has begun.
      const DepthGuard guard(evaluator_.depth(), kMaxEvaluationDepth);
      const int calling_line = line_;
      const ScopePointer inner = inner_scope(revive(home));
      bind(statement.parameters, given, *inner);
      TextBuilder out;
      run(statement.body, inner, out);
      line_ = calling_line;
      return out.finish();
    });
  }

  void run_call(const Statement& statement, const ScopePointer& scope, TextBuilder& out) {
    const Value function = evaluator_.evaluate(statement.value.operands[0], *scope);
    Arguments arguments = evaluator_.arguments(statement.value, *scope);
    set_entry(arguments.named, caller_name_, macro(statement, scope));
    out.append(to_text(function.object().call(arguments)));
  }

  Evaluator evaluator_;
  int line_ = 1;
  Text loop_name_{"loop"};
  Text caller_name_{"caller"};
  Text varargs_name_{"varargs"};
  Text kwargs_name_{"kwargs"};
};

}  // namespace

MarkedText render_template(const Block& body, Entries variables, int64_t max_steps) {
  const StepBudget budget(max_steps);
  Renderer renderer;
  TextBuilder out;
  try {
    renderer.run(body, std::make_shared<Scope>(Scope{std::move(variables)}), out);
  } catch (const Error& error) {
    throw error.within(fmt::format("chat template, line {}", renderer.line()));
  }
  return out.release();
}

}  // namespace minnow::text::jinja
