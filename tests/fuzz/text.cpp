// Tokenizers, templates, schemas and replies.

#include <algorithm>
#include <random>

#include "base/hash.h"
#include "base/json.h"
#include "base/utf8.h"
#include "fuzz/targets.h"
#include "text/chat_messages.h"
#include "text/chat_template.h"
#include "text/grammar/distinct_items.h"
#include "text/grammar/reply_grammar.h"
#include "text/grammar/validation.h"
#include "text/jinja/template.h"
#include "text/output/reasoning_splitter.h"
#include "text/output/stop_filter.h"
#include "text/output/stream_decoder.h"
#include "text/output/tool_call_parser.h"
#include "text/tokenizer/mtok_writer.h"

namespace minnow::fuzz {
namespace {

using text::grammar::Automaton;
using text::grammar::StateId;

void check_marks(const text::MarkedText& marked) {
  size_t end = 0;
  for (const text::ByteRange& range : marked.literal) {
    MINNOW_ASSERT(end <= range.begin && range.begin <= range.end);
    end = range.end;
  }
  MINNOW_ASSERT(end <= marked.text.size());
}

/// A random text of the grammar; nothing if it goes on for too long.
std::optional<std::string> random_text(Automaton& automaton, std::minstd_rand& random) {
  constexpr std::string_view kClosers = "\"}]";
  std::string text;
  for (StateId state = Automaton::kStart; text.size() < 200;) {
    if (automaton.accepts(state) && random() % 2 == 0) return text;
    int byte = random() % 2 == 0 ? kClosers[random() % kClosers.size()] : random() % 256;
    int tried = 0;
    while (automaton.step(state, byte) == Automaton::kDead && ++tried < 256)
      byte = (byte + 37) % 256;
    if (tried == 256) {
      MINNOW_ASSERT(automaton.accepts(state));
      return text;
    }
    state = automaton.step(state, byte);
    text += static_cast<char>(byte);
  }
  return std::nullopt;
}

/// What a reply comes to, through every stage that streams.
struct Streamed {
  std::string reasoning;
  std::string content;
  std::vector<text::ToolCall> calls;

  bool operator==(const Streamed&) const = default;
};

/// `sizes` are those of the pieces, in turn; with none it is one piece.
Streamed stream(std::string_view reply, const std::shared_ptr<const text::Toolbox>& toolbox,
                std::string_view sizes, bool cut_short) {
  text::ReasoningSplitter splitter(/*starts_in_reasoning=*/false);
  text::StopFilter stops({"STOP", "STSTO!", "\n\n\n"});
  text::ToolCallParser parser(toolbox);
  Streamed whole;
  const auto keep = [&](const text::ParsedText& parsed) {
    whole.content += parsed.content;
    whole.calls.insert(whole.calls.end(), parsed.calls.begin(), parsed.calls.end());
  };
  const auto pass_on = [&](const text::SplitText& split) {
    whole.reasoning += split.reasoning;
    keep(parser.push(stops.push(split.answer)));
  };
  for (size_t turn = 0; !reply.empty(); ++turn) {
    const size_t size = sizes.empty() ? reply.size() : 1 + (sizes[turn % sizes.size()] & 15);
    pass_on(splitter.push(reply.substr(0, size)));
    reply.remove_prefix(std::min(size, reply.size()));
  }
  pass_on(splitter.finish());
  keep(parser.push(stops.finish()));
  keep(parser.finish(cut_short));
  return whole;
}

}  // namespace

void fuzz_tokenizers(const Parts& parts) {
  const std::filesystem::path file = scratch_file("tokenizer", parts[0]);
  const auto tokenizer = text::Tokenizer::load(file, {std::string(parts[2])});
  const std::vector<text::TokenId> ids = tokenizer.encode(parts[1]);
  for (const text::TokenId id : ids) MINNOW_ASSERT(id >= 0 && id < tokenizer.size());
  MINNOW_ASSERT(is_valid_utf8(text::decode(tokenizer, ids, {.show_control = true})));
  (void)tokenizer.encode(text::MarkedText{std::string(parts[1]), {{0, parts[1].size()}}});
  if (!parts[0].starts_with('{')) return;

  const std::filesystem::path converted = scratch() / "tokenizer.mtok";
  text::write_mtok(file, {}, converted);
  must_succeed([&] { MINNOW_ASSERT(text::Tokenizer::load(converted).encode(parts[1]) == ids); });
}

void fuzz_jinja(const Parts& parts) {
  // Far fewer than a real prompt may take, so that endless loops do not slow the search.
  constexpr int64_t kSteps = 50'000;
  const text::jinja::Block body = text::jinja::parse_template(parts[0]);
  const Json variables = parse_json(parts[1], "the variables");
  check_marks(render_template(body, text::to_value(variables, true).entries(), kSteps));
  if (!variables.contains("messages")) return;

  const auto chat_template = text::ChatTemplate::from_jinja(parts[0], "<s>", "</s>");
  const Json tools = variables.value("tools", Json());
  check_marks(chat_template.render(
      variables["messages"],
      {.tools = &tools, .continue_final_message = variables.contains("continue")}));
}

// Whatever the grammar lets through is JSON that the validator accepts.
void fuzz_schemas(const Parts& parts) {
  namespace grammar = text::grammar;
  const Json root = parse_json(parts[0], "the schema");
  Automaton automaton(std::make_shared<grammar::Grammar>(grammar::reply_grammar({&root})));
  std::vector<std::string> texts;
  if (automaton.accepts(automaton.step(Automaton::kStart, parts[1]))) texts.emplace_back(parts[1]);
  std::minstd_rand random(hash_text(parts[1]));
  for (int i = 0; i < 2; ++i) {
    if (auto text = random_text(automaton, random)) texts.push_back(std::move(*text));
  }
  grammar::Budget budget;
  const grammar::Schema schema(root, "the schema", grammar::Unenforceable::kRefuse, budget);
  for (const std::string& text : texts) {
    if (!automaton.accepts(grammar::DistinctItems().step(automaton, Automaton::kStart, text)))
      continue;
    const Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (value.is_discarded() || !fits(schema, value, root)) {
      throw Error(ErrorCode::kInternal, "the grammar allows {}", text);
    }
  }
}

void fuzz_tool_calls(const Parts& parts) {
  const int choice = parts[2].empty() ? 0 : parts[2][0];
  // The third bit has another use. The form of bare arguments needs a tool, so it is passed over.
  const size_t row = ((choice & 3) | (choice >> 1 & 12)) % text::call_forms().size();
  const text::CallForm* form = &text::call_forms()[row];
  if (form == &text::arguments_only()) return;
  const auto toolbox = std::make_shared<const text::Toolbox>(
      form, text::read_tools(parse_json(parts[1], "the tools")));
  const bool cut_short = (choice & 4) != 0;
  const std::string reply = repair_utf8(parts[0]);
  must_succeed([&] {
    const Streamed whole = stream(reply, toolbox, {}, cut_short);
    MINNOW_ASSERT(stream(reply, toolbox, parts[2], cut_short) == whole);
    MINNOW_ASSERT(is_valid_utf8(whole.content) && is_valid_utf8(whole.reasoning));
    for (const text::ToolCall& call : whole.calls) {
      MINNOW_ASSERT(toolbox->find(call.name) != nullptr);
      MINNOW_ASSERT(Json::parse(call.arguments).is_object());
    }
  });
}

}  // namespace minnow::fuzz
