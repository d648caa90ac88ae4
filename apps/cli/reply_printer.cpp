#include "cli/reply_printer.h"

#include <utility>

namespace minnow::cli {
namespace {

bool is_free_text(const engine::ChatRequest& request) {
  return request.output.schema.is_null() && request.output.tools.list().empty();
}

/// Otherwise the text goes on from another, or is meant for a program.
bool is_prose_for_terminal(const Console& console, const engine::ChatRequest& request) {
  return console.output_is_terminal() && is_free_text(request) && !request.continue_final_message &&
         std::holds_alternative<engine::Messages>(request.input);
}

}  // namespace

bool fills_context(const engine::ChatReply& reply, int64_t context) {
  return reply.ending == engine::Ending::kLength &&
         reply.stats.prompt_tokens + std::ssize(reply.ids) >= context;
}

ReplyPrinter::ReplyPrinter(Console& console, const engine::ChatRequest& request, bool wraps)
    : console_(console),
      expects_cut_(request.max_tokens && is_free_text(request)),
      trims_(is_prose_for_terminal(console, request)),
      wraps_(wraps && trims_) {}

void ReplyPrinter::show(const engine::ReplyEvent& event) {
  if (const auto* thought = std::get_if<engine::Reasoning>(&event)) {
    console_.aside(wraps_ ? reasoning_lines_.add(thought->text, Console::columns())
                          : thought->text);
    reasoning_ = true;
  } else if (const auto* piece = std::get_if<engine::Text>(&event)) {
    print(piece->text);
  } else if (const auto* call = std::get_if<engine::ToolCall>(&event)) {
    print((line_open_ ? "\n" : "") + dump_json(engine::calls_json({call, 1})[0]) + "\n");
  }
}

void ReplyPrinter::print(std::string_view text) {
  if (std::exchange(reasoning_, false)) {
    console_.aside(reasoning_lines_.flush(Console::columns()) + "\n\n");
  }
  line_open_ = !text.ends_with('\n');
  // Several spaces are an indentation, which stays.
  if (std::exchange(trims_, false) && text.starts_with(' ') && !text.starts_with("  ")) {
    text.remove_prefix(1);
  }
  console_.print(wraps_ ? answer_lines_.add(text, Console::columns()) : text);
}

void ReplyPrinter::finish(const engine::ChatReply& reply, int64_t context) {
  console_.aside(reasoning_lines_.flush(Console::columns()));
  if (line_open_) console_.print(answer_lines_.flush(Console::columns()) + "\n");
  console_.end_progress();
  if (reply.ending != engine::Ending::kLength) return;
  if (fills_context(reply, context)) {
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
