#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "text/marked_text.h"

namespace minnow::text {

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
};

/// Turns a chat into a model's prompt. Immutable: copies are cheap, and threads may share one.
class ChatTemplate {
 public:
  /// `context`, if not null, is an object of default variables. Bad syntax throws kBadModel.
  [[nodiscard]] static ChatTemplate from_jinja(std::string_view source, std::string_view bos_token,
                                               std::string_view eos_token,
                                               const Json* context = nullptr);

  /// From the keys of older bundles in the object `config`: `bos`, `system_prompt_template`,
  /// `user_prompt_template`, `assistant_prompt_template` and `prompt_template`. With none of them
  /// it is ChatML.
  [[nodiscard]] static ChatTemplate from_prompt_keys(const Json& config);

  /// `messages` is an array of OpenAI-style messages, normalised as docs/templates.md describes.
  /// An `image`, `image_url` or `input_image` part is only a placeholder here: each becomes the
  /// template's own marker, in order. The result's literal ranges are the bytes that came from
  /// messages and tools, except that they leave out the roles, and the `<think>` and
  /// `<tool_call>` tags that an assistant's own turn holds. It already has any BOS.
  /// A bad chat, or one that the template refuses, throws kInvalidArgument naming the field.
  [[nodiscard]] MarkedText render(const Json& messages, const RenderOptions& options = {}) const;

  /// Whether the template shows `tools` to the model. If not, render() ignores them.
  [[nodiscard]] bool knows_tools() const;
  /// Whether it shows an assistant's `tool_calls` and the `tool` messages that answer them.
  [[nodiscard]] bool knows_tool_calls() const;
  /// Whether `enable_thinking` changes the prompt, or it shows an assistant's `reasoning_content`.
  [[nodiscard]] bool knows_thinking() const;
  /// Whether it writes a marker for an image part. If not, render() refuses a chat that has one.
  [[nodiscard]] bool knows_images() const;

  /// The Jinja text, from which a caller can tell the syntax of the model's tool calls.
  [[nodiscard]] const std::string& source() const;

 private:
  struct Parts;
  explicit ChatTemplate(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace minnow::text
