#include "cli/reply_printer.h"

#include <utility>

namespace minnow::cli {

void ReplyPrinter::show(const llm::Delta& delta) {
  console_.aside(delta.reasoning);
  reasoning_ = reasoning_ || !delta.reasoning.empty();
  if (delta.text.empty()) return;
  if (std::exchange(reasoning_, false)) console_.aside("\n\n");
  console_.print(delta.text);
  line_open_ = !delta.text.ends_with('\n');
}

void ReplyPrinter::finish(const llm::Reply& reply, int64_t context,
                          const llm::ReplyOptions& options) {
  if (line_open_) console_.print("\n");
  console_.end_progress();
  if (reply.finish_reason != llm::FinishReason::kLength) return;
  if (reply.stats.prompt_tokens + std::ssize(reply.ids) >= context) {
    console_.warn(
        fmt::format("the reply was cut short: the context of {} tokens is full", context));
  } else if (reasoning_) {
    console_.warn("the token limit came before any answer; see --max-tokens and --thinking-budget");
  } else if (!options.max_tokens || options.constraint) {
    console_.warn(
        fmt::format("the reply was cut short at {} tokens; see --max-tokens", reply.ids.size()));
  }
}

}  // namespace minnow::cli
