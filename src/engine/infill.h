#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/chat_request.h"

// Fill-in-the-middle: a model of code writes what belongs between two texts.

namespace minnow::engine {

/// A place in a file, and what is around it. Control tokens in these texts stay text.
struct Gap {
  struct File {
    std::string name;
    std::string text;
  };

  std::string before;
  std::string after;
  std::string start;         // Of what fills it. The reply goes on from there.
  std::vector<File> others;  // Of the same project, the least relevant first.
};

/// Whether the vocabulary has the tokens of one of the known forms.
[[nodiscard]] bool can_infill(const text::Tokenizer& tokenizer);

/// Gives `request` the prompt for `gap`, and the tokens that end its reply. With `room`, the
/// prompt is kept within that many tokens: other files go first, and then the text farthest from
/// the gap. Returns whether any went. Throws kUnsupported unless can_infill().
bool ask_to_fill(ChatRequest& request, const llm::Model& model, const Gap& gap,
                 std::optional<int64_t> room = {});

}  // namespace minnow::engine
