#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/chat/chat_settings.h"
#include "cli/console.h"
#include "engine/chat_model.h"

namespace minnow::cli {

/// A chat's messages, and the turns that add to them. They change only when something has
/// succeeded.
class Conversation {
 public:
  /// Shows a question, and gives what the user types.
  using Ask = std::function<std::string(const std::string& question)>;

  /// All but `ask` must outlive it.
  Conversation(engine::ChatModel& model, ChatSettings& settings, Console& console, Ask ask);

  /// With any that is unanswered, and with the turns that the model no longer reads.
  [[nodiscard]] Json messages() const;

  /// Each of these throws, and changes nothing, if the model could not go on from the result.
  void replace(Json messages);
  void set_system(const std::optional<std::string>& text);
  void attach_picture(std::string url);
  /// Returns its tokens.
  int64_t attach_document(const std::string& quoted);

  /// Answers `text`, with what is attached.
  void say(const std::string& text);
  void retry();
  /// Takes back the attachments, or else the last turn. Returns words for what went.
  std::string undo();
  /// Leaves the system messages.
  void clear();

  /// Rows about the context and the last reply.
  [[nodiscard]] Table statistics() const;

 private:
  [[nodiscard]] engine::ChatRequest request_for(Json messages) const;
  [[nodiscard]] int64_t count_tokens(Json messages) const;
  int64_t tokens_with_next_turn(Json messages, std::span<const std::string> image_urls = {}) const;
  [[nodiscard]] size_t make_room(const Json& messages);
  [[nodiscard]] bool may_drop(const std::string& turns);
  bool answer(Json messages);
  void send_unanswered();
  void forget_last_reply();

  engine::ChatModel& model_;
  ChatSettings& settings_;
  Console& console_;
  Ask ask_;
  std::shared_ptr<engine::PictureDecoder> decoder_ = std::make_shared<engine::PictureDecoder>();

  Json messages_ = Json::array();
  size_t dropped_ = 0;              // The oldest turns, which the model no longer reads.
  std::optional<Json> unanswered_;  // From a failed turn; the next message replaces it.
  std::optional<engine::ChatReply> last_reply_;
  std::vector<std::string> pictures_;  // These two go with the next message.
  std::string documents_;
};

/// "1 turn", "2 turns".
[[nodiscard]] std::string counted(size_t count, std::string_view noun);

[[nodiscard]] bool ends_with_role(const Json& messages, engine::Role role);

}  // namespace minnow::cli
