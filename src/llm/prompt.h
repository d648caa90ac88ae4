#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "image/image.h"
#include "llm/transcript.h"
#include "text/output/reply_form.h"

namespace minnow::llm {

class Model;

/// A chat to be answered. The pointers are borrowed; all but `messages` may be null.
struct Chat {
  const Json* messages = nullptr;  // An array of OpenAI-style messages.
  const Json* tools = nullptr;
  const Json* context = nullptr;  // An object of further template variables.
  std::optional<bool> thinking;   // Unset follows `context`, the settings, then the template.
  bool continue_final_message = false;
  /// One for each image part of the messages, in order.
  std::vector<std::shared_ptr<const image::Image>> images;
};

/// What a reply starts from. Making one runs no model, and may be done on any thread.
struct Prompt {
  std::string text;       // As rendered, with one marker for each picture.
  Transcript transcript;  // Its ids, with each picture's layout in place of its marker.
  /// The pixels of transcript.media, which are encoded only if their rows are not cached.
  std::vector<std::shared_ptr<const image::Image>> images;
  /// For models whose state cannot be cut: the length that the chat's next turn will share with
  /// this prompt, and those at which an edit or another chat is likely to part from it.
  int64_t turn_end = 0;
  std::vector<int64_t> branch_points;
  /// Whether the reply is a turn of its own, which may begin with reasoning, or goes on with text.
  bool starts_turn = false;
  bool starts_in_reasoning = false;
  text::ReplyForm form;      // The model's, if this is a chat.
  std::string answer_start;  // Of a message that is continued, what follows any reasoning.

  [[nodiscard]] const std::vector<TokenId>& ids() const { return transcript.ids; }
};

// Each throws kInvalidArgument for bad input. The length is checked later, by Generation, so that
// a prompt can be counted; only text that is far too long throws kContextFull, before it is
// encoded.

/// Through the model's template. A control token typed in a message stays text.
[[nodiscard]] Prompt chat_prompt(const Model& model, const Chat& chat);
/// Control tokens are recognised, and the model's BOS is added unless the text starts with it.
[[nodiscard]] Prompt raw_prompt(const Model& model, std::string_view text);
/// Exactly these ids.
[[nodiscard]] Prompt ids_prompt(const Model& model, std::vector<TokenId> ids);

/// Throws kContextFull, with both counts, unless the context has room for it and one more token.
void check_fits(const Model& model, const Prompt& prompt);

}  // namespace minnow::llm
