#pragma once

#include <optional>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace minnow::text::jinja {

struct Expression {
  /// The comments list the operands.
  enum class Kind : uint8_t {
    kConstant,
    kVariable,
    kList,
    kTuple,
    kDict,       // Keys and values in turn.
    kAttribute,  // The owner.
    kItem,       // The owner, the key.
    kSlice,      // The owner, start, stop, step.
    kCall,       // The function, then the arguments.
    kFilter,     // The subject, then the arguments.
    kTest,       // The subject, then the arguments.
    kNamed,      // The value of an argument `name=value`.
    kSpread,     // The value of an argument `*list` or `**dict`.
    kCaptured,   // None: it stands for the output of the block that is being filtered.
    kNot,
    kAnd,
    kOr,
    kConditional,  // The condition, the value if true, the value if false.
    kArithmetic,
    kComparison,  // A chain such as a < b <= c.
  };

  Kind kind = Kind::kConstant;
  int height = 0;
  Value constant;
  Text name;  // Of a variable, attribute, filter, test or named argument.
  std::vector<Operator> operators;
  std::vector<Expression> operands;
};

struct Parameter {
  Text name;
  std::optional<Expression> initial;
};

struct Statement;
using Block = std::vector<Statement>;

struct Branch {
  std::optional<Expression> condition;  // Absent for `else`.
  Block body;
};

struct Statement {
  /// The comments list the members in use.
  enum class Kind : uint8_t {
    kOutput,    // value.
    kIf,        // branches.
    kFor,       // target, value, condition, recursive, body; any `else` is the one branch.
    kSet,       // target, value.
    kSetBlock,  // target, body, value: filters applied to kCaptured.
    kFilter,    // body, value: likewise.
    kMacro,     // target, parameters, body.
    kCall,      // value, parameters, body.
    kScope,     // parameters, body: `with` and `generation`.
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kOutput;
  int line = 0;
  bool recursive = false;
  Expression target;  // A variable, a namespace's attribute or a tuple of targets.
  Expression value;
  std::optional<Expression> condition;
  std::vector<Parameter> parameters;
  std::vector<Branch> branches;
  Block body;
};

}  // namespace minnow::text::jinja
