#include "cli/reply_printer.h"

#include <utility>

namespace minnow::cli {

void ReplyPrinter::show(const engine::ReplyEvent& event) {
  if (const auto* thought = std::get_if<engine::Reasoning>(&event)) {
    console_.aside(thought->text);
    reasoning_ = true;
  } else if (const auto* piece = std::get_if<engine::Text>(&event)) {
    print(piece->text);
  } else if (const auto* call = std::get_if<engine::ToolCall>(&event)) {
    print((line_open_ ? "\n" : "") + dump_json(engine::calls_json({call, 1})[0]) + "\n");
  }
}

void ReplyPrinter::print(std::string_view text) {
  if (std::exchange(reasoning_, false)) console_.aside("\n\n");
  console_.print(text);
  line_open_ = !text.ends_with('\n');
}

void ReplyPrinter::finish(const engine::ChatReply& reply, int64_t context) {
  if (line_open_) console_.print("\n");
  console_.end_progress();
  if (reply.ending != engine::Ending::kLength) return;
  if (reply.stats.prompt_tokens + std::ssize(reply.ids) >= context) {
    console_.warn(
        fmt::format("the reply was cut short: the context of {} tokens is full", context));
  } else if (reasoning_) {
    console_.warn("the token limit came before any answer; see --max-tokens and --thinking-budget");
  } else if (!expects_cut_) {
    console_.warn(
        fmt::format("the reply was cut short at {} tokens; see --max-tokens", reply.ids.size()));
  }
}

}  // namespace minnow::cli
