#include "text/template_program.h"

#include <utility>

#include "base/json.h"
#include "base/utf8.h"

namespace minnow::text {
namespace {

using jinja::Entries;
using jinja::Text;
using jinja::Value;

constexpr int64_t kTrialSteps = 1'000'000;

void add_context(Entries& variables, const Json* context, const Dialect& dialect, ErrorCode code) {
  if (context == nullptr || context->is_null()) return;
  if (!context->is_object()) {
    throw Error(code, "the chat template's context must be an object, not {}",
                context->type_name());
  }
  for (const auto& [name, value] : context->get_ref<const Json::object_t&>()) {
    // Some templates take further tools under such names as `custom_tools` and `xml_tools`.
    const bool literal = name == "documents" || name.ends_with("_tools");
    set_entry(variables, Text(repair_utf8(name)),
              name == "tools" ? normalise_tools(value, dialect) : to_value(value, literal));
  }
}

class Trials {
 public:
  Trials(const TemplateProgram& program, bool with_tools)
      : program_(program), tools_(with_tools ? parse_json(kTools, "tools") : Json()) {}

  Abilities run() {
    if (tools_.is_null() && prompt(kQuestion).empty()) {
      dialect_.no_tools = false;
      if (prompt(kQuestion).empty()) dialect_.no_tools = true;
    }
    try_content();
    try_system();
    Abilities found;
    found.tools = !tools_.is_null() && prompt(kQuestion).find("Zqt") != std::string::npos;
    found.tool_calls = try_calls();
    found.results = prompt(calls(kOpening)).find("Found") != std::string::npos;
    if (found.tool_calls) {
      dialect_.any_call_id = shows(prompt(calls(kOpening, "call_with_a_long_id")));
      dialect_.no_user = shows(prompt(calls("")));
      std::string followed = calls(kOpening);
      followed.insert(followed.size() - 1, R"(, {"role": "user", "content": "And?"})");
      found.user_after_result = shows(prompt(followed));
    }
    found.thinking = try_reasoning() || prompt(kQuestion, R"({"enable_thinking": true})") !=
                                            prompt(kQuestion, R"({"enable_thinking": false})");
    if (found.tools) {
      const Json nested = tools_[0];
      tools_[0] = nested["function"];
      dialect_.flat_tools = prompt(kQuestion).find("Zqt") != std::string::npos;
      tools_[0] = nested;
      tools_[0]["function"] = {{"name", "Zqt"}};
      dialect_.bare_tools = !prompt(kQuestion).empty();
    }
    found.dialect = dialect_;
    return found;
  }

 private:
  static constexpr std::string_view kQuestion = R"([{"role": "user", "content": "Hi"}])";
  static constexpr std::string_view kOpening = R"({"role": "user", "content": "Hi"},)";
  static constexpr std::string_view kTools = R"([{"type": "function", "function": {
      "name": "Zqt", "description": "Looks up.", "parameters": {"type": "object",
      "properties": {"key": {"type": "string", "description": "What."}}, "required": ["key"]}}}])";

  static bool shows(std::string_view text) { return text.find("Zqx") != std::string_view::npos; }

  /// A chat in which a call and its result follow the messages of `opening`.
  static std::string calls(std::string_view opening, std::string_view id = "call00001") {
    return fmt::format(R"([{0} {{"role": "assistant", "tool_calls": [
            {{"id": "{1}", "name": "look", "arguments": {{"key": "Zqx"}}}}]}},
        {{"role": "tool", "tool_call_id": "{1}", "content": "Found"}}])",
                       opening, id);
  }

  /// Empty if the template refuses the chat.
  [[nodiscard]] std::string prompt(std::string_view chat, std::string_view context = "{}") const {
    const Json variables = parse_json(context, "context");
    const Json messages = parse_json(chat, "chat");
    const RenderOptions options{.tools = &tools_, .context = &variables};
    try {
      return program_.run(program_.variables(messages, options, dialect_), kTrialSteps).text;
    } catch (const Error&) {
      return {};
    }
  }

  void try_content() {
    const std::string plain = prompt(R"([{"role": "user", "content": "Zqx"}])");
    const std::string listed = prompt(R"([{"role": "user", "content": ["Zqx"]}])");
    // A template that expects a string may print the list as Python would, quotes and all.
    const bool parts = shows(listed) && listed.find("Zqx'") == std::string::npos &&
                       listed.find("Zqx\"}") == std::string::npos;
    const std::string pictured =
        prompt(R"([{"role": "user", "content": [{"type": "image"}, "Zqx"]}])");
    dialect_.text_content = shows(plain) || !parts;
    dialect_.listed_content = parts;
    dialect_.images = parts && shows(pictured) && pictured != listed;
  }

  void try_system() {
    const bool first = shows(prompt(R"([{"role": "system", "content": "Zqx"},
        {"role": "user", "content": "Hi"}])"));
    // Some templates keep only the last system message.
    const std::string both = prompt(R"([{"role": "system", "content": "Zqx"},
        {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"},
        {"role": "system", "content": "Zqy"}, {"role": "user", "content": "Hi"}])");
    dialect_.system = first;
    dialect_.later_system = shows(both) && both.find("Zqy") != std::string::npos;
  }

  bool try_reasoning() {
    constexpr std::string_view kChat = R"([{"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Yes", "reasoning_content": "Zqx"}])";
    if (shows(prompt(kChat))) return true;
    dialect_.reasoning_key = false;
    const std::string listed = prompt(kChat);
    // A template that does not know the part may print it, quotes and all.
    const bool as_part = shows(listed) && listed.find("Zqx'") == std::string::npos &&
                         listed.find("Zqx\"") == std::string::npos;
    dialect_.reasoning_key = !as_part;
    return as_part;
  }

  bool try_calls() {
    const std::string chat = calls(kOpening);
    const std::string mapped = prompt(chat);
    // A template that expects JSON text either fails, or prints the dict as Python would.
    if (shows(mapped) && mapped.find("{'key': 'Zqx'}") == std::string::npos) return true;
    dialect_.mapped_arguments = false;
    if (shows(prompt(chat))) return true;
    dialect_.mapped_arguments = true;
    return shows(mapped);
  }

  const TemplateProgram& program_;
  Json tools_;  // Null for none.
  Dialect dialect_;
};

}  // namespace

TemplateProgram::TemplateProgram(std::string_view jinja, const TemplateSource& source)
    : body_(jinja::parse_template(jinja)),
      defaults_{{Text("bos_token"), Text(repair_utf8(source.bos_token))},
                {Text("eos_token"), Text(repair_utf8(source.eos_token))},
                {Text("tools"), Value::none()},
                {Text("documents"), Value::none()}},
      markup_(source.markup) {
  add_context(defaults_, source.context, {}, ErrorCode::kBadModel);
}

Entries TemplateProgram::variables(const Json& messages, const RenderOptions& options,
                                   const Dialect& dialect) const {
  const bool continues = options.continue_final_message;
  Entries result = defaults_;
  if (find_entry(result, "tools")->is_none()) {
    set_entry(result, Text("tools"), normalise_tools(Json(), dialect));
  }
  add_context(result, options.context, dialect, ErrorCode::kInvalidArgument);
  if (options.tools != nullptr && !options.tools->is_null()) {
    set_entry(result, Text("tools"), normalise_tools(*options.tools, dialect));
  }
  Dialect pictured = dialect;
  pictured.image_text = options.image_text;
  set_entry(result, Text("messages"),
            normalise_messages(messages, pictured, markup_, continues ? kEndMark : ""));
  set_entry(result, Text("add_generation_prompt"), options.add_generation_prompt && !continues);
  return result;
}

MarkedText TemplateProgram::run(Entries variables, int64_t max_steps) const {
  const jinja::Markup::Scope scope(markup_);
  return render_template(body_, std::move(variables), max_steps);
}

Abilities try_template(const TemplateProgram& program, bool with_tools) {
  return Trials(program, with_tools).run();
}

}  // namespace minnow::text
