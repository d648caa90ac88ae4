#include "engine/structured.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "text/grammar/keywords.h"
#include "text/grammar/matcher.h"
#include "text/grammar/reply_grammar.h"
#include "text/message.h"
#include "text/output/tool_call_history.h"

namespace minnow::engine {
namespace {

using text::grammar::ReplyRules;
using text::grammar::TokenGrammar;

constexpr size_t kRememberedGrammars = 8;
constexpr size_t kMaxSchemaBytes = size_t{1} << 20;

class GrammarConstraint final : public llm::TokenConstraint {
 public:
  explicit GrammarConstraint(text::grammar::Matcher matcher) : matcher_(std::move(matcher)) {}

  void mask(std::span<float> logits) override { matcher_.mask(logits); }
  void advance(llm::TokenId token) override { matcher_.advance(token); }
  [[nodiscard]] std::unique_ptr<llm::TokenConstraint> fork() const override {
    return std::make_unique<GrammarConstraint>(matcher_);
  }
  [[nodiscard]] std::string dictated(std::string_view written) const override {
    return matcher_.dictated(written);
  }

 private:
  text::grammar::Matcher matcher_;
};

/// The start of some JSON without its white space, of which the grammar takes only so much. Space
/// that might split a number or a word stays, so that the grammar refuses it.
std::string without_spacing(std::string_view json) {
  constexpr std::string_view kPunctuation = R"({}[]:,")";
  const auto separates = [&](char byte) {
    return kPunctuation.find(byte) != std::string_view::npos;
  };
  std::string compact;
  for (bool quoted = false; !json.empty();) {
    if (!quoted) {
      const std::string_view next = trimmed_start(json);
      const bool between =
          compact.empty() || separates(compact.back()) || (!next.empty() && separates(next[0]));
      if (!between && next.size() < json.size()) return compact + " ";
      json = next;
    }
    if (json.starts_with('"')) quoted = !quoted;
    const std::string_view piece = json.substr(0, quoted && json.starts_with('\\') ? 2 : 1);
    compact += piece;
    json.remove_prefix(piece.size());
  }
  return compact;
}

bool has_calls_or_results(const Json& messages) {
  return std::any_of(messages.begin(), messages.end(), [](const Json& json) {
    const text::ChatMessage message(json);
    return !message.calls().empty() || message.role() == text::Role::kTool;
  });
}

/// Equal for rules that give the same grammar.
std::string key_of(const ReplyRules& rules) {
  std::string key = rules.schema != nullptr ? dump_json(*rules.schema) : "";
  if (rules.toolbox != nullptr) {
    key += fmt::format("\n{} {} {} {}", rules.toolbox->form - text::call_forms().data(),
                       rules.must_call, rules.several_calls, rules.only_tool);
    for (const text::Tool& tool : rules.toolbox->tools) {
      key += fmt::format("\n{} {}\n{}", tool.strict, tool.name, dump_json(*tool.parameters));
    }
  }
  if (key.size() > kMaxSchemaBytes) {
    throw Error(ErrorCode::kInvalidArgument, "the schemas have {} bytes; the limit is {}",
                key.size(), kMaxSchemaBytes);
  }
  return key;
}

void keep_allowed(const std::vector<std::string>& names, text::Toolbox& toolbox) {
  if (names.empty()) return;
  for (const std::string& name : names) {
    if (toolbox.find(name) != nullptr) continue;
    throw Error(ErrorCode::kInvalidArgument,
                "tool_choice allows '{:.256}', which is not among the tools", name);
  }
  std::erase_if(toolbox.tools, [&](const text::Tool& tool) {
    return std::ranges::find(names, tool.name) == names.end();
  });
}

bool demands_call(const OutputRequest& request) {
  return !request.tool_name.empty() || request.tool_choice == ToolChoice::kRequired;
}

ReplyRules rules_for(const OutputRequest& request, const text::Toolbox* toolbox,
                     const text::ReplyForm& form) {
  const bool named = !request.tool_name.empty();
  const bool must_call = demands_call(request);
  if (must_call && toolbox == nullptr) {
    throw Error(ErrorCode::kInvalidArgument, "tool_choice asks for a call, but there are no tools");
  }
  if (named && toolbox->find(request.tool_name) == nullptr) {
    throw Error(ErrorCode::kInvalidArgument, "tool_choice names '{}', which is not among the tools",
                request.tool_name);
  }
  return {.schema = request.schema.is_null() ? nullptr : &request.schema,
          .toolbox = toolbox,
          .must_call = must_call,
          .only_tool = request.tool_name,
          .several_calls = request.parallel_calls && !named,
          .form = form};
}

/// Whether the request was promised a reply that keeps the rules.
bool is_binding(const ReplyRules& rules) {
  return rules.schema != nullptr || rules.must_call ||
         (rules.toolbox != nullptr &&
          std::ranges::any_of(rules.toolbox->tools, &text::Tool::strict));
}

/// A model whose template cannot show it the tools needs help, one call must stay one, and a tool
/// that is shown but not allowed must not be called.
bool needs_guidance(const ReplyRules& rules, const OutputRequest& request, bool describes_tools) {
  return rules.toolbox != nullptr &&
         (describes_tools || !rules.several_calls || !request.allowed_tools.empty());
}

}  // namespace

Tools::Tools(Json declarations) {
  if (declarations.is_null()) return;
  list_ = text::read_tools(declarations);
  declarations_ = std::make_shared<const Json>(std::move(declarations));
}

void OutputRequest::choose_tool(const std::string& word) {
  const bool is_name = word != "auto" && word != "none" && word != "required";
  tool_name = is_name ? word : "";
  tool_choice = word == "auto"   ? ToolChoice::kAuto
                : word == "none" ? ToolChoice::kNone
                                 : ToolChoice::kRequired;
}

struct OutputPlan::Parts {
  std::optional<text::ChatTemplate> chat_template;  // Unset if the model's cannot be read.
  text::ReplyForm form;
  bool describes_tools = true;  // In the system message, since the template cannot show them.
  std::string system_prompt;
  std::shared_ptr<const Json> tools;             // Their declarations; set along with `toolbox`.
  std::shared_ptr<const text::Toolbox> toolbox;  // Null unless a tool may be called.
  std::shared_ptr<TokenGrammar> grammar;
  bool has_schema = false;  // That the answer must fit.
};

OutputPlan::OutputPlan(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

const Json* OutputPlan::adapt(Json& messages) const {
  if (!messages.is_array() || messages.empty() || !parts_->chat_template) return nullptr;
  const bool offers = parts_->toolbox != nullptr;
  const text::ChatTemplate& chat_template = *parts_->chat_template;
  const text::CallForm& own = *parts_->form.calls;
  if (own.has_channel) text::join_preambles_to_reasoning(messages);
  if (own.one_per_turn) text::separate_calls(messages);
  const bool describes = offers && parts_->describes_tools;
  const text::CallForm& written = own.follows_from_tags ? own : text::generic_calls();
  if (has_calls_or_results(messages) && (describes || !chat_template.knows_tool_calls(offers))) {
    const bool keeps_results =
        own.follows_from_tags && chat_template.knows_tool_results(offers && !describes);
    text::write_calls_as_text(messages, written, keeps_results);
  }
  if (describes && parts_->toolbox->form == &text::arguments_only()) {
    text::ask_for_arguments(messages, (*parts_->tools)[0], parts_->system_prompt);
  } else if (describes) {
    text::describe_tools(messages, *parts_->tools, parts_->system_prompt, written);
  }
  return offers && !describes ? parts_->tools.get() : nullptr;
}

void OutputPlan::constrain(llm::ReplyOptions& options, const llm::Prompt& prompt) const {
  options.may_call = parts_->toolbox != nullptr;
  if (!parts_->grammar) return;
  const std::string_view answer_start = prompt.answer_start;
  text::grammar::Matcher matcher(parts_->grammar);
  const text::ParsedText passed = make_parser().push(answer_start);
  const std::string_view held = trimmed(answer_start.substr(passed.content.size()));
  // Where calls have tags, a brace is far likelier to begin an answer.
  const bool may_be_answer = held.starts_with('{') && !parts_->toolbox->form->open.empty();
  if (!passed.calls.empty() || (!held.empty() && !may_be_answer)) {
    throw Error(ErrorCode::kInvalidArgument,
                "the last message cannot be continued: it has begun what may be a tool call");
  }
  // A message that is continued is on the answer's channel already, if the model has channels.
  const std::string header = parts_->form.with_tag_bytes(parts_->form.reasoning->answer);
  if (!prompt.starts_turn && !matcher.skip(header)) {
    throw Error(
        ErrorCode::kInvalidArgument,
        "the last message cannot be continued: this model's calls are messages of their own");
  }
  if (parts_->has_schema && !matcher.skip(without_spacing(answer_start))) {
    throw Error(ErrorCode::kInvalidArgument,
                "the last message cannot be continued: no answer that fits the schema starts so");
  }
  options.constraint = std::make_shared<GrammarConstraint>(std::move(matcher));
}

text::ToolCallParser OutputPlan::make_parser() const {
  return text::ToolCallParser(parts_->toolbox);
}

void check_schema(const Json& schema) {
  const ReplyRules rules{.schema = &schema};
  (void)key_of(rules);
  (void)text::grammar::reply_grammar(rules);
}

bool constrains_answer(const Json& schema) {
  constexpr const char* kGeneral[] = {"type",  "enum",  "const", "$ref",
                                      "allOf", "anyOf", "oneOf", "not"};
  return text::grammar::described_types(schema) != 0 ||
         std::ranges::any_of(kGeneral, [&](const char* name) { return schema.contains(name); });
}

struct OutputPlanner::Memory {
  using Key = std::pair<std::string, std::string>;  // A scope, and the key of the rules.
  using Entry = std::pair<Key, std::shared_ptr<TokenGrammar>>;

  void probe(const llm::Model& model) {
    std::call_once(probed, [&] {
      try {
        chat_template = model.chat_template();
      } catch (const Error&) {
        return;  // A raw prompt needs none, and a chat reports the fault.
      }
      form = chat_template->reply_form();
    });
  }

  std::shared_ptr<TokenGrammar> grammar_for(const llm::Model& model, const ReplyRules& rules,
                                            const std::string& scope) {
    Key key(scope, key_of(rules));
    if (std::shared_ptr<TokenGrammar> known = recall(key)) return known;
    text::grammar::Grammar built = text::grammar::reply_grammar(rules);
    std::call_once(indexed, [&] {
      index = std::make_shared<const text::grammar::TokenIndex>(model.tokenizer(), form);
    });
    auto grammar = std::make_shared<TokenGrammar>(std::move(built), index);
    const std::scoped_lock lock(mutex);
    recent.emplace_front(std::move(key), grammar);
    if (recent.size() > kRememberedGrammars) recent.pop_back();
    return grammar;
  }

  std::shared_ptr<TokenGrammar> recall(const Key& key) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(recent, key, &Entry::first);
    if (found == recent.end()) return nullptr;
    recent.splice(recent.begin(), recent, found);
    return found->second;
  }

  std::once_flag probed;
  std::optional<text::ChatTemplate> chat_template;
  text::ReplyForm form;
  std::once_flag indexed;
  std::shared_ptr<const text::grammar::TokenIndex> index;
  std::mutex mutex;
  std::list<Entry> recent;  // The latest used is first.
};

OutputPlanner::OutputPlanner() : memory_(std::make_unique<Memory>()) {}
OutputPlanner::~OutputPlanner() = default;

OutputPlan OutputPlanner::plan(const llm::Model& model, const OutputRequest& request,
                               const std::string& cache_scope) const {
  memory_->probe(model);
  OutputPlan::Parts parts{.chat_template = memory_->chat_template,
                          .form = memory_->form,
                          .system_prompt = model.settings().system_prompt};
  const bool is_generic = parts.form.calls == &text::generic_calls();
  parts.describes_tools = is_generic || !parts.chat_template || !parts.chat_template->knows_tools();
  if (request.tools.declarations()) {
    text::Toolbox toolbox{parts.form.calls, request.tools.list()};
    if (is_generic && toolbox.tools.size() == 1 && demands_call(request)) {
      toolbox.form = &text::arguments_only();
    }
    keep_allowed(request.allowed_tools, toolbox);
    if (!toolbox.tools.empty() && request.tool_choice != ToolChoice::kNone) {
      parts.tools = request.tools.declarations();
      parts.toolbox = std::make_shared<const text::Toolbox>(std::move(toolbox));
    }
  }
  const ReplyRules rules = rules_for(request, parts.toolbox.get(), parts.form);
  parts.has_schema = rules.schema != nullptr && !rules.must_call;
  try {
    if (is_binding(rules) || needs_guidance(rules, request, parts.describes_tools)) {
      parts.grammar = memory_->grammar_for(model, rules, cache_scope);
    }
  } catch (const Error&) {
    if (is_binding(rules)) throw;
  }
  return OutputPlan(std::make_shared<const OutputPlan::Parts>(std::move(parts)));
}

}  // namespace minnow::engine
