#pragma once

#include <string>

#include "base/json_fwd.h"
#include "text/grammar/grammar.h"
#include "text/output/toolbox.h"

namespace minnow::text::grammar {

/// What a reply may be. The pointers are borrowed, and one at least is not null.
struct ReplyRules {
  const Json* schema = nullptr;  // For an answer. With none, an answer is any text.
  const Toolbox* toolbox = nullptr;
  bool must_call = false;
  std::string only_tool;  // If not empty, no other may be called.
  bool several_calls = true;
  /// The model's, which its TokenIndex must have too. In a form with channels, the grammar starts
  /// at the name of the first channel after the reasoning.
  ReplyForm form;
};

/// A finished grammar. What cannot be enforced, or allows nothing, throws kInvalidArgument. If the
/// reply need not be a call, a tool that is not strict is held to as much of its schema as can be
/// read.
[[nodiscard]] Grammar reply_grammar(const ReplyRules& rules);

}  // namespace minnow::text::grammar
