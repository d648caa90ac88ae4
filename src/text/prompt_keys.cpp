#include "text/prompt_keys.h"

#include <array>
#include <optional>
#include <string_view>

#include "base/ascii.h"
#include "text/chat_messages.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"

namespace minnow::text {
namespace {

constexpr size_t kNowhere = std::string::npos;

/// What stands on either side of a message.
struct Turn {
  std::string open;
  std::string close;
};

struct Layout {
  std::string bos;
  std::string default_system;  // A whole turn, for chats that do not start with their own.
  Turn system;
  Turn user;
  Turn assistant;
  /// The family has no turn for the system: `system.open` opens the user's, whose text follows.
  bool system_in_user_turn = false;
};

/// A way to frame turns, from which the other roles' turns follow once the user's is known.
struct Framing {
  std::string_view before_role;
  std::string_view after_role;
  std::string_view close;

  [[nodiscard]] Turn turn(std::string_view role) const {
    return {fmt::format("{}{}{}", before_role, role, after_role), std::string(close)};
  }
};

constexpr Framing kChatMl = {"<|im_start|>", "\n", "<|im_end|>\n"};
constexpr Framing kGemma = {"<start_of_turn>", "\n", "<end_of_turn>\n"};
constexpr std::array kFramings = {
    kChatMl,
    Framing{"<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>"},
    Framing{"<|im_start|> ", "\n", "<|im_end|>\n"},
    kGemma,
    Framing{"<|", "|>\n", "<|end|>\n"},
    Framing{"<|", "|>\n", "</s>\n"},
    Framing{"<|", "|>\n", "\n"},
};

/// A family whose exchange does not show how an answer ends.
struct Dialogue {
  std::string_view user_open;
  std::string_view answer_close;
  std::string_view system_open;
  std::string_view system_close;
  bool system_in_user_turn = false;
};

constexpr Dialogue kLlama2 = {"[INST]", "</s><s>", "<<SYS>>\n", "\n<</SYS>>\n\n", true};
constexpr std::array kDialogues = {
    kLlama2,
    Dialogue{"<reserved_106>", "</s>", "", ""},                                 // Baichuan 2.
    Dialogue{"<|User|>:", "<eoa>\n", "<|System|>:", "\n"},                      // InternLM.
    Dialogue{"<|begin_of_sentence|>User:", "<|end_of_sentence|>", "", "\n\n"},  // DeepSeek.
};

/// The tokens that start a whole prompt, and not each of its turns.
constexpr std::array<std::string_view, 3> kStarts = {"<s>", "<bos>", "<|begin_of_sentence|>"};

std::optional<std::string> read_string(const jinja::Value& config, std::string_view key) {
  const jinja::Value* value = config.is_dict() ? find_entry(config.entries(), key) : nullptr;
  if (value == nullptr || value->is_none()) return std::nullopt;
  if (!value->is_text()) throw Error(ErrorCode::kBadModel, "{} must be a string", key);
  return std::string(value->text().view());
}

std::optional<Turn> read_turn(const jinja::Value& config, std::string_view key) {
  const std::optional<std::string> pattern = read_string(config, key);
  if (!pattern || pattern->empty()) return std::nullopt;
  const size_t slot = pattern->find("%s");
  if (slot == kNowhere) throw Error(ErrorCode::kBadModel, "{} has no %s for the message", key);
  return Turn{pattern->substr(0, slot), pattern->substr(slot + 2)};
}

/// `exchange` is one user turn with all that precedes it, and the opening of the assistant's.
Layout layout_of_exchange(const Turn& exchange) {
  for (const Framing& framing : kFramings) {
    const Turn user = framing.turn("user");
    if (!exchange.open.ends_with(user.open) || !exchange.close.starts_with(user.close)) continue;
    const std::string head = exchange.open.substr(0, exchange.open.size() - user.open.size());
    const Turn system = framing.turn("system");
    const size_t bos_size = std::min(head.find(system.open), head.size());
    Layout layout{head.substr(0, bos_size), head.substr(bos_size), system, user,
                  Turn{exchange.close.substr(user.close.size()), user.close}};
    if (framing.before_role == kGemma.before_role) {
      layout.system = {user.open, "\n\n"};
      layout.system_in_user_turn = true;
    }
    return layout;
  }
  Layout layout{.system = {"", "\n"}, .user = exchange, .assistant = {"", "\n"}};
  for (const std::string_view start : kStarts) {
    if (!layout.user.open.starts_with(start)) continue;
    layout.bos += start;
    layout.user.open.erase(0, start.size());
  }
  for (const Dialogue& dialogue : kDialogues) {
    if (!trimmed(exchange.open).ends_with(dialogue.user_open)) continue;
    layout.system_in_user_turn = dialogue.system_in_user_turn;
    layout.system = {fmt::format("{}{}", dialogue.system_in_user_turn ? layout.user.open : "",
                                 dialogue.system_open),
                     std::string(dialogue.system_close)};
    layout.assistant.close = dialogue.answer_close;
  }
  return layout;
}

Layout read_layout(const jinja::Value& config) {
  if (const auto exchange = read_turn(config, "prompt_template")) {
    return layout_of_exchange(*exchange);
  }
  const auto turn = [&](std::string_view role) {
    return read_turn(config, fmt::format("{}_prompt_template", role)).value_or(kChatMl.turn(role));
  };
  Layout layout{read_string(config, "bos").value_or(""), "", turn("system"), turn("user"),
                turn("assistant")};
  // For Llama 2 the exporter puts the user's opening in `bos`, so later turns would have none.
  if (trimmed(layout.bos) == kLlama2.user_open && layout.user.open.empty() &&
      layout.assistant.close == "</s>") {
    return layout_of_exchange({layout.bos, layout.user.close});
  }
  return layout;
}

std::string literal(std::string_view text) {
  return std::string(jinja::to_repr(jinja::Text(text)).view());
}

/// `opens` is the condition on which the turn's opening is written.
std::string framed(const Turn& turn, std::string_view opens = "true") {
  return fmt::format("{{{{ {} if {} }}}}{{{{ message.content + {} }}}}", literal(turn.open), opens,
                     literal(turn.close));
}

}  // namespace

std::string template_from_prompt_keys(const Json& config) {
  const Layout layout = read_layout(to_value(config, false));
  const std::string_view opens_user_turn =
      layout.system_in_user_turn
          ? "loop.first or loop.previtem.role != 'system' or not loop.previtem.content"
          : "true";
  return "{{ " + literal(layout.bos) + " }}" +                                             //
         "{{ " + literal(layout.default_system) + " if messages[0].role != 'system' }}" +  //
         "{% for message in messages %}" +                                                 //
         "{% if message.role == 'assistant' %}" + framed(layout.assistant) +               //
         "{% elif message.role != 'system' %}" + framed(layout.user, opens_user_turn) +    //
         "{% elif message.content %}" + framed(layout.system) + "{% endif %}{% endfor %}" + "{{ " +
         literal(layout.assistant.open) + " if add_generation_prompt }}";
}

}  // namespace minnow::text
