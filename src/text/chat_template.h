#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "text/marked_text.h"

namespace minnow::text {

class Tokenizer;
struct ReplyForm;

/// How one chat is rendered. The pointers are borrowed; a null pointer or a JSON null means absent.
struct RenderOptions {
  /// An array of {"type": "function", "function": {"name", "description", "parameters"}}.
  const Json* tools = nullptr;
  /// An object of further variables, such as `enable_thinking`. They override the defaults.
  const Json* context = nullptr;
  /// End with the opening of the assistant's turn.
  bool add_generation_prompt = true;
  /// End inside the last message, so that the model goes on with it. Overrides the setting above.
  bool continue_final_message = false;
  /// For a template that knows no pictures: the markup that takes each one's place in its message.
  /// If it is empty, such a template refuses them.
  std::string_view image_text;
};

/// All that a model says of its chats' form.
struct TemplateSource {
  std::string chat;   // Jinja.
  std::string tools;  // The Jinja for requests with tools, if it is another.
  std::string bos_token;
  std::string eos_token;
  const Json* context = nullptr;  // If not null, an object of default variables. It is borrowed.
  const Tokenizer* tokenizer = nullptr;  // Borrowed too. It may be null.
  /// The tokenizer's assistant_markup().
  std::vector<std::string> markup = {"<think>",      "</think>",        "<tool_call>",
                                     "</tool_call>", "<tool_response>", "</tool_response>"};
};

/// Turns a chat into a model's prompt. Immutable: copies are cheap, and threads may share one.
class ChatTemplate {
 public:
  /// Bad syntax throws kBadModel.
  explicit ChatTemplate(const TemplateSource& source);

  /// For a lone template, and a tokenizer with the usual markup.
  [[nodiscard]] static ChatTemplate from_jinja(std::string_view source, std::string_view bos_token,
                                               std::string_view eos_token,
                                               const Json* context = nullptr);

  /// `messages` is an array of OpenAI-style messages, normalised as docs/templates.md describes.
  /// An `image`, `image_url` or `input_image` part is only a placeholder here: each becomes the
  /// template's own marker, in order. The result's literal ranges are the bytes that came from
  /// messages and tools, except that they leave out the roles, and the markup that an
  /// assistant's own turn holds. It already has any BOS.
  /// A bad chat, or one that the template refuses, throws kInvalidArgument naming the field.
  [[nodiscard]] MarkedText render(const Json& messages, const RenderOptions& options = {}) const;

  /// Whether the template shows `tools` to the model. If not, render() ignores them.
  [[nodiscard]] bool knows_tools() const;
  /// Whether it shows an assistant's `tool_calls` and the `tool` messages that answer them, in a
  /// chat that is rendered with tools or without.
  [[nodiscard]] bool knows_tool_calls(bool with_tools = false) const;
  /// Whether it shows `tool` messages, even if it drops the calls.
  [[nodiscard]] bool knows_tool_results(bool with_tools) const;
  /// Whether the model has a template that is only for tools, or one that expects them.
  [[nodiscard]] bool is_made_for_tools() const;
  /// Whether `enable_thinking` changes the prompt, or it shows an assistant's `reasoning_content`.
  [[nodiscard]] bool knows_thinking() const;
  /// Whether it writes a marker for an image part. If not, render() refuses a chat that has one.
  [[nodiscard]] bool knows_images() const;

  /// How the model frames its reasoning and its calls.
  [[nodiscard]] const ReplyForm& reply_form() const;

 private:
  struct Parts;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace minnow::text
