#include "text/chat_template.h"

#include <utility>

#include "base/json.h"
#include "base/utf8.h"
#include "text/chat_messages.h"
#include "text/jinja/limits.h"
#include "text/jinja/strings.h"
#include "text/jinja/template.h"
#include "text/prompt_keys.h"

namespace minnow::text {
namespace {

using jinja::Entries;
using jinja::Text;
using jinja::Value;

constexpr int64_t kBaseSteps = 10'000'000;
constexpr int64_t kStepsPerByte = 32;
constexpr int64_t kTrialSteps = 1'000'000;

/// Marks the end of a message that is to be continued. Its space shows whether the template trims.
constexpr std::string_view kEndMark = "MINNOW_END_OF_MESSAGE ";

/// About the size of the value as JSON.
int64_t size_in_bytes(const Value& value) {
  int64_t bytes = 8;
  if (value.is_text()) bytes += static_cast<int64_t>(value.text().size());
  if (value.has_items()) {
    for (const Value& item : value.items()) bytes += size_in_bytes(item);
  } else if (value.is_dict()) {
    for (const auto& [key, item] : value.entries())
      bytes += size_in_bytes(key) + size_in_bytes(item);
  }
  return bytes;
}

void add_context(Entries& variables, const Json* context, ErrorCode code) {
  if (context == nullptr || context->is_null()) return;
  if (!context->is_object()) {
    throw Error(code, "the chat template's context must be an object, not {}",
                context->type_name());
  }
  for (const auto& [name, value] : context->get_ref<const Json::object_t&>()) {
    set_entry(variables, Text(repair_utf8(name)),
              name == "tools" ? normalise_tools(value) : to_value(value, name == "documents"));
  }
}

MarkedText cut_at_end_mark(MarkedText prompt) {
  const Text whole(std::move(prompt));
  const size_t mark = whole.view().rfind(kEndMark.substr(0, kEndMark.size() - 1));
  if (mark == std::string_view::npos) {
    jinja::fail("the chat template leaves out the last message, so it cannot be continued");
  }
  const bool trimmed = !whole.view().substr(mark).starts_with(kEndMark);
  jinja::TextBuilder kept;
  kept.append(trimmed ? strip(whole.part(0, mark), {}, jinja::Ends::kRight) : whole.part(0, mark));
  return kept.release();
}

struct Program {
  jinja::Block body;
  Entries defaults;

  [[nodiscard]] Entries variables(const Json& messages, const RenderOptions& options,
                                  const Dialect& dialect) const {
    const bool continues = options.continue_final_message;
    Entries result = defaults;
    add_context(result, options.context, ErrorCode::kInvalidArgument);
    if (options.tools != nullptr && !options.tools->is_null()) {
      set_entry(result, Text("tools"), normalise_tools(*options.tools));
    }
    set_entry(result, Text("messages"),
              normalise_messages(messages, dialect, continues ? kEndMark : ""));
    set_entry(result, Text("add_generation_prompt"), options.add_generation_prompt && !continues);
    return result;
  }
};

struct Abilities {
  Dialect dialect;
  bool tools = false;
  bool tool_calls = false;
  bool thinking = false;
};

/// Learns what a template can do by rendering small chats and looking for a word in the result.
class Trials {
 public:
  explicit Trials(const Program& program) : program_(program) {}

  Abilities run() {
    try_content();
    try_system();
    Abilities found;
    found.tools = shows(prompt(kQuestion, kTools));
    found.tool_calls = try_calls();
    found.thinking = prompt(kQuestion, R"({"enable_thinking": true})") !=
                         prompt(kQuestion, R"({"enable_thinking": false})") ||
                     shows(prompt(R"([{"role": "user", "content": "Hi"},
                         {"role": "assistant", "content": "Yes", "reasoning_content": "Zqx"}])"));
    found.dialect = dialect_;
    return found;
  }

 private:
  static constexpr std::string_view kQuestion = R"([{"role": "user", "content": "Hi"}])";
  static constexpr std::string_view kTools = R"({"tools": [{"type": "function", "function": {
      "name": "Zqx", "description": "Looks up.", "parameters": {"type": "object",
      "properties": {"key": {"type": "string", "description": "What."}}, "required": ["key"]}}}]})";

  static bool shows(std::string_view text) { return text.find("Zqx") != std::string_view::npos; }

  /// Empty if the template refuses the chat.
  [[nodiscard]] std::string prompt(std::string_view chat, std::string_view context = "{}") const {
    const Json variables = parse_json(context, "context");
    const Json messages = parse_json(chat, "chat");
    try {
      return render_template(program_.body,
                             program_.variables(messages, {.context = &variables}, dialect_),
                             kTrialSteps)
          .text;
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

  bool try_calls() {
    static constexpr std::string_view kChat = R"([{"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [
            {"id": "call00001", "name": "look", "arguments": {"key": "Zqx"}}]},
        {"role": "tool", "tool_call_id": "call00001", "content": "Found"}])";
    const std::string mapped = prompt(kChat);
    // A template that expects JSON text either fails, or prints the dict as Python would.
    if (shows(mapped) && mapped.find("{'key': 'Zqx'}") == std::string::npos) return true;
    dialect_.mapped_arguments = false;
    if (shows(prompt(kChat))) return true;
    dialect_.mapped_arguments = true;
    return shows(mapped);
  }

  const Program& program_;
  Dialect dialect_;
};

}  // namespace

struct ChatTemplate::Parts {
  std::string source;
  Program program;
  Abilities abilities;
};

ChatTemplate::ChatTemplate(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

ChatTemplate ChatTemplate::from_jinja(std::string_view source, std::string_view bos_token,
                                      std::string_view eos_token, const Json* context) {
  Program program{jinja::parse_template(source),
                  {{Text("bos_token"), Text(repair_utf8(bos_token))},
                   {Text("eos_token"), Text(repair_utf8(eos_token))},
                   {Text("tools"), Value::none()},
                   {Text("documents"), Value::none()}}};
  add_context(program.defaults, context, ErrorCode::kBadModel);
  const Abilities abilities = Trials(program).run();
  return ChatTemplate(
      std::make_shared<const Parts>(Parts{std::string(source), std::move(program), abilities}));
}

ChatTemplate ChatTemplate::from_prompt_keys(const Json& config) {
  return from_jinja(template_from_prompt_keys(config), "", "");
}

MarkedText ChatTemplate::render(const Json& messages, const RenderOptions& options) const {
  Entries variables = parts_->program.variables(messages, options, parts_->abilities.dialect);
  const int64_t steps = kBaseSteps + kStepsPerByte * size_in_bytes(variables);
  MarkedText prompt = render_template(parts_->program.body, std::move(variables), steps);
  if (options.continue_final_message) return cut_at_end_mark(std::move(prompt));
  return prompt;
}

bool ChatTemplate::knows_tools() const { return parts_->abilities.tools; }
bool ChatTemplate::knows_tool_calls() const { return parts_->abilities.tool_calls; }
bool ChatTemplate::knows_thinking() const { return parts_->abilities.thinking; }
bool ChatTemplate::knows_images() const { return parts_->abilities.dialect.images; }
const std::string& ChatTemplate::source() const { return parts_->source; }

}  // namespace minnow::text
