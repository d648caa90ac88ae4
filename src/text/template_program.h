#pragma once

#include <cstdint>
#include <string_view>

#include "text/chat_messages.h"
#include "text/chat_template.h"
#include "text/jinja/template.h"

namespace minnow::text {

/// Marks the end of a message that is to be continued. Its space shows whether the template trims.
inline constexpr std::string_view kEndMark = "MINNOW_END_OF_MESSAGE ";

/// One parsed Jinja template, with the variables that it sees unless a request sets them.
class TemplateProgram {
 public:
  /// `jinja` is one of the templates of `source`.
  TemplateProgram(std::string_view jinja, const TemplateSource& source);

  /// Throws kInvalidArgument for a malformed chat, naming the field.
  [[nodiscard]] jinja::Entries variables(const Json& messages, const RenderOptions& options,
                                         const Dialect& dialect) const;

  /// Throws kInvalidArgument if the template refuses the chat.
  [[nodiscard]] MarkedText run(jinja::Entries variables, int64_t max_steps) const;

 private:
  jinja::Block body_;
  jinja::Entries defaults_;
  jinja::Markup markup_;
};

/// What a template does with a chat.
struct Abilities {
  Dialect dialect;
  bool tools = false;
  bool tool_calls = false;
  bool results = false;
  bool user_after_result = false;  // With no answer of the assistant's between them.
  bool thinking = false;
};

/// Learns them by rendering small chats, with tools or without, and looking for a word in the
/// result.
[[nodiscard]] Abilities try_template(const TemplateProgram& program, bool with_tools);

}  // namespace minnow::text
