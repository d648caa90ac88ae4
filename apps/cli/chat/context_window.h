#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"
#include "base/json_fwd.h"

// A turn is a user's message with all that follows it, up to the next. When a chat outgrows the
// context, its oldest turns are dropped from what the model reads, but stay in the chat.

namespace minnow::cli {

[[nodiscard]] size_t count_turns(const Json& messages);

/// The index of the message that starts the turn, counted from 0; past the last turn, the size.
[[nodiscard]] size_t start_of_turn(const Json& messages, size_t turn);

/// The opening system messages, and all but the first `dropped` turns.
[[nodiscard]] Json without_turns(const Json& messages, size_t dropped);

struct Room {
  int64_t context = 0;
  int64_t reply = 0;  // The tokens that a prompt should leave.
};

/// The number of turns to have dropped, where `dropped` have been so far and the rest leave too
/// little room. It frees a good part of the context, since each drop makes the model read the rest
/// again. It stays `dropped` if not even the last turn alone would fit.
[[nodiscard]] size_t turns_to_drop(const Json& messages, size_t dropped, Room room,
                                   FunctionRef<int64_t(Json)> count_tokens);

}  // namespace minnow::cli
