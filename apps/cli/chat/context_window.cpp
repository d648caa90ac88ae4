#include "cli/chat/context_window.h"

#include <algorithm>

#include "cli/chat/chat_file.h"
#include "engine/messages.h"

namespace minnow::cli {
namespace {

bool starts_turn(const Json& message) {
  return engine::ChatMessage(message).role() == engine::Role::kUser;
}

}  // namespace

size_t count_turns(const Json& messages) { return std::ranges::count_if(messages, starts_turn); }

size_t start_of_turn(const Json& messages, size_t turn) {
  for (size_t i = 0; i < messages.size(); ++i) {
    if (starts_turn(messages[i]) && turn-- == 0) return i;
  }
  return messages.size();
}

Json without_turns(const Json& messages, size_t dropped) {
  if (dropped == 0) return messages;
  const size_t opening = count_system_messages(messages);
  const size_t first_kept = start_of_turn(messages, dropped);
  Json kept = Json::array();
  for (size_t i = 0; i < messages.size(); ++i) {
    if (i < opening || i >= first_kept) kept.push_back(messages[i]);
  }
  return kept;
}

size_t turns_to_drop(const Json& messages, size_t dropped, Room room,
                     FunctionRef<int64_t(Json)> count_tokens) {
  const size_t turns = count_turns(messages);
  if (dropped + 1 >= turns) return dropped;
  size_t enough = turns - 1;
  if (count_tokens(without_turns(messages, enough)) >= room.context) return dropped;
  const int64_t target = room.context - std::max(room.reply, room.context / 3);
  for (size_t too_few = dropped; too_few + 1 < enough;) {
    const size_t middle = (too_few + enough) / 2;
    (count_tokens(without_turns(messages, middle)) <= target ? enough : too_few) = middle;
  }
  return enough;
}

}  // namespace minnow::cli
