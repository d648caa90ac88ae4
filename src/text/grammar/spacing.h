#pragma once

#include "text/grammar/grammar.h"

namespace minnow::text::grammar {

/// The white space that models write in JSON, and JSON's punctuation with that space around it.
/// Each run of it is bounded, so that a model cannot write it for ever.
struct Spacing {
  explicit Spacing(Grammar& grammar);

  RuleId gap;  // A few spaces, or line breaks and an indent, or nothing.
  RuleId colon;
  RuleId comma;
};

}  // namespace minnow::text::grammar
