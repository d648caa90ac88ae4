#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cli/format.h"
#include "engine/chat_request.h"
#include "engine/models.h"

namespace minnow::cli {

/// What to do when a chat has outgrown the context.
enum class WhenFull : uint8_t { kAsk, kDrop, kStop };

struct ChatChoices {
  engine::ChatRequest request;  // With no input.
  WhenFull when_full = WhenFull::kAsk;
  bool wraps = true;
  bool shows_stats = false;
};

/// What /set changes, over what the command's flags gave.
class ChatSettings {
 public:
  using Changes = std::map<std::string, std::string>;

  explicit ChatSettings(engine::ChatRequest flags) : flags_{std::move(flags)}, now_(flags_) {}

  [[nodiscard]] const ChatChoices& now() const { return now_; }
  [[nodiscard]] const Changes& changes() const { return changes_; }

  /// The value "default" takes a change back. A wrong name or value throws, and changes nothing.
  /// Returns the name as it is spelt here.
  std::string set(std::string_view name, std::string_view value);

  /// Makes the changes of a saved chat, except to what the flags have set. Returns those that it
  /// made. It throws as set() does.
  Changes restore(const Changes& saved);

  /// Moves on to the next seed, if there is one, since the same would give the same reply.
  void advance_seed();

  /// A row for each setting: its name, its value in force with this model, and what it is.
  [[nodiscard]] Table describe(const llm::Settings& model) const;

  /// Every name, and every name with each word that it takes, as they may follow "/set ".
  [[nodiscard]] static std::vector<std::string> spellings(bool with_values);

 private:
  void apply(Changes changes);

  ChatChoices flags_;
  ChatChoices now_;
  Changes changes_;
};

}  // namespace minnow::cli
