#include "engine/chat_request.h"

#include <charconv>

namespace minnow::engine {

std::optional<llm::TokenId> parse_token_id(std::string_view digits) {
  llm::TokenId id = -1;
  const char* end = std::to_address(digits.end());
  if (std::from_chars(std::to_address(digits.begin()), end, id).ptr != end || id < 0) return {};
  return id;
}

}  // namespace minnow::engine
