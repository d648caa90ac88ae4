#include "text/chat_template.h"

#include <optional>
#include <utility>
#include <vector>

#include "base/json_value.h"
#include "text/jinja/limits.h"
#include "text/jinja/strings.h"
#include "text/message.h"
#include "text/output/reply_form.h"
#include "text/output/tool_call_history.h"
#include "text/template_program.h"

namespace minnow::text {
namespace {

using jinja::Entries;
using jinja::Text;
using jinja::Value;

constexpr int64_t kBaseSteps = 10'000'000;
constexpr int64_t kStepsPerByte = 32;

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

/// A template, and what it does with one kind of request.
struct Rendering {
  std::shared_ptr<const TemplateProgram> program;
  Abilities abilities;

  [[nodiscard]] MarkedText run(Entries variables) const {
    const int64_t steps = kBaseSteps + kStepsPerByte * size_in_bytes(variables);
    return program->run(std::move(variables), steps);
  }

  /// Templates insist on orders of roles that clients do not keep, least of all after they have
  /// shortened a chat. So a chat that is refused is put in ever plainer forms, none of which loses
  /// a word. Empty if that does not help.
  [[nodiscard]] std::optional<MarkedText> run_reordered(Json messages,
                                                        const RenderOptions& options) const {
    std::vector<void (*)(Json&)> rewrites = {open_with_user, join_neighbours};
    if (!abilities.user_after_result) {
      rewrites.push_back([](Json& chat) {
        write_calls_as_text(chat);
        join_neighbours(chat);
      });
    }
    for (const auto rewrite : rewrites) {
      const Json before = messages;
      try {
        rewrite(messages);
        if (messages == before) continue;
        return run(program->variables(messages, options, abilities.dialect));
      } catch (const Error&) {
        continue;
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] MarkedText render(const Json& messages, const RenderOptions& options) const {
    Entries variables = program->variables(messages, options, abilities.dialect);
    try {
      return run(std::move(variables));
    } catch (const Error&) {
      if (std::optional<MarkedText> prompt = run_reordered(messages, options)) return *prompt;
      throw;
    }
  }
};

bool lists_tools(const Json* tools) { return tools != nullptr && !tools->empty(); }

bool sets_tools(const Json* context) {
  return context != nullptr && context->contains("tools") && lists_tools(&context->at("tools"));
}

/// The chat, opened by the tag that makes the model reason. It is a binary member, so it is a
/// token.
Json with_reasoning_request(Json messages, std::string_view request) {
  Json system = make_message(Role::kSystem, "");
  system["reasoning_request"] = Json::binary({request.begin(), request.end()});
  messages.insert(messages.begin(), std::move(system));
  return messages;
}

}  // namespace

struct ChatTemplate::Parts {
  Rendering plain;
  Rendering with_tools;
  bool has_default_tools = false;
  ReplyForm form;
};

ChatTemplate::ChatTemplate(const TemplateSource& source) {
  const auto chat = std::make_shared<const TemplateProgram>(source.chat, source);
  const auto tools =
      source.tools.empty() ? chat : std::make_shared<const TemplateProgram>(source.tools, source);
  const auto parts = std::make_shared<Parts>(Parts{{chat, try_template(*chat, false)},
                                                   {tools, try_template(*tools, true)},
                                                   sets_tools(source.context)});
  parts_ = parts;
  parts->form = find_reply_form(*this, source.chat, source.tokenizer);
}

ChatTemplate ChatTemplate::from_jinja(std::string_view source, std::string_view bos_token,
                                      std::string_view eos_token, const Json* context) {
  return ChatTemplate(TemplateSource{.chat = std::string(source),
                                     .bos_token = std::string(bos_token),
                                     .eos_token = std::string(eos_token),
                                     .context = context});
}

MarkedText ChatTemplate::render(const Json& messages, const RenderOptions& options) const {
  const bool has_tools =
      lists_tools(options.tools) || sets_tools(options.context) || parts_->has_default_tools;
  const Rendering& rendering = has_tools ? parts_->with_tools : parts_->plain;
  MarkedText prompt = rendering.render(messages, options);
  // MNN's exporter replaces Gemma 4's template by one that has lost the switch.
  const std::string_view request = parts_->form.reasoning->request;
  if (!request.empty() && !rendering.abilities.thinking && options.context != nullptr &&
      member_or_null(*options.context, "enable_thinking") == true) {
    prompt = rendering.render(with_reasoning_request(messages, request), options);
  }
  if (options.continue_final_message) return cut_at_end_mark(std::move(prompt));
  return prompt;
}

bool ChatTemplate::knows_tools() const { return parts_->with_tools.abilities.tools; }

bool ChatTemplate::knows_tool_calls(bool with_tools) const {
  return (with_tools ? parts_->with_tools : parts_->plain).abilities.tool_calls;
}

bool ChatTemplate::knows_tool_results(bool with_tools) const {
  return (with_tools ? parts_->with_tools : parts_->plain).abilities.results;
}

bool ChatTemplate::is_made_for_tools() const {
  return parts_->with_tools.program != parts_->plain.program ||
         !parts_->plain.abilities.dialect.no_tools;
}

bool ChatTemplate::knows_thinking() const {
  const ReasoningForm& form = *parts_->form.reasoning;
  return parts_->plain.abilities.thinking || !form.request.empty() || form.has_channels();
}

bool ChatTemplate::knows_images() const { return parts_->plain.abilities.dialect.images; }

const ReplyForm& ChatTemplate::reply_form() const { return parts_->form; }

}  // namespace minnow::text
