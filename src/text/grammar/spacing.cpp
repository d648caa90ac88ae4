#include "text/grammar/spacing.h"

namespace minnow::text::grammar {
namespace {

constexpr int32_t kMaxSpaces = 4;  // Within a line.
constexpr int32_t kMaxLineBreaks = 2;
constexpr int32_t kMaxIndent = 32;

}  // namespace

Spacing::Spacing(Grammar& grammar) {
  const RuleId space = grammar.padding(' ');
  const RuleId blank = grammar.choice({space, grammar.padding('\t')});
  const RuleId line_break =
      grammar.choice({grammar.padding('\n'), grammar.sequence({grammar.padding('\r'), '\n'})});
  const RuleId new_line =
      grammar.sequence({grammar.optional(space), grammar.repeat(line_break, {1, kMaxLineBreaks}),
                        grammar.repeat(blank, {0, kMaxIndent})});
  gap = grammar.choice({grammar.repeat(blank, {0, kMaxSpaces}), new_line});
  colon = grammar.sequence({grammar.optional(space), ':', gap});
  comma = grammar.sequence({grammar.optional(space), ',', gap});
}

}  // namespace minnow::text::grammar
