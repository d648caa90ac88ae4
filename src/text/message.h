#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

// The one place that knows how clients spell a chat's messages. The JSON itself goes on to the
// template, which may read any key. So
//
//   {"role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]}
//
// is a ChatMessage with the role kSystem, one part of the kind kText, and the text "Be brief.".
// Nothing here throws: what is malformed reads as absent, and is refused when the chat is rendered.

namespace minnow::text {

enum class Role : uint8_t { kUnknown, kSystem, kUser, kAssistant, kTool };

/// As templates spell it. Empty for kUnknown.
[[nodiscard]] std::string_view role_name(Role role);

/// An item of a message's content, which it borrows.
class MessagePart {
 public:
  enum class Kind : uint8_t { kUnknown, kText, kImage };

  explicit MessagePart(const Json& json);

  [[nodiscard]] Kind kind() const { return kind_; }
  /// Where a kText part that is an object has its text.
  [[nodiscard]] const char* text_key() const { return text_key_; }
  [[nodiscard]] std::string_view text() const { return text_; }

 private:
  Kind kind_ = Kind::kUnknown;
  const char* text_key_ = "text";
  std::string_view text_;
};

/// An earlier call of a tool, which it borrows. A member that is absent is JSON's null.
struct MessageCall {
  explicit MessageCall(const Json& json);

  const Json& id;
  const Json& name;
  const Json& arguments;
};

/// A message, which it borrows.
class ChatMessage {
 public:
  explicit ChatMessage(const Json& json);

  [[nodiscard]] Role role() const { return role_; }
  /// Each is a MessagePart. Empty unless the content is a list.
  [[nodiscard]] std::span<const Json> parts() const { return parts_; }
  /// The content, or the texts of its parts with nothing between them.
  [[nodiscard]] std::string text() const;
  /// Each is a MessageCall.
  [[nodiscard]] std::span<const Json> calls() const { return calls_; }
  /// Of the call that a tool's result answers; JSON's null if it has none.
  [[nodiscard]] const Json& call_id() const;
  /// Which of the three names for an assistant's reasoning it uses; null if none.
  [[nodiscard]] const char* reasoning_key() const;

 private:
  const Json* json_;
  Role role_;
  std::span<const Json> parts_;
  std::span<const Json> calls_;
};

/// Whether the message gives instructions rather than taking a turn.
[[nodiscard]] bool is_system_message(const Json& message);

[[nodiscard]] Json make_message(Role role, Json content);

/// A call, and a tool's declaration, may have their members under `function` or at the top.
[[nodiscard]] const Json& function_of(const Json& entry);

}  // namespace minnow::text
