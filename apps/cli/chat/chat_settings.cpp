#include "cli/chat/chat_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>

#include "base/ascii.h"
#include "cli/options.h"

namespace minnow::cli {
namespace {

constexpr std::string_view kDefault = "default";

struct ChatSetting {
  std::string_view name;
  std::string_view help;
  std::vector<std::string_view> words;  // Empty if it takes a number.
  /// Throws UsageError for a wrong value.
  std::function<void(ChatChoices&, std::string_view)> write;
  /// Empty if it is left to the model.
  std::function<std::string(ChatChoices&)> read;
};

/// `field` leads from the choices to an optional number.
template <typename Number, typename Field>
ChatSetting number_setting(std::string_view name, std::string_view help, Field field,
                           Number least = 0, Number most = std::numeric_limits<Number>::max()) {
  return {.name = name,
          .help = help,
          .write = [=](ChatChoices& choices,
                       std::string_view text) { field(choices) = parse_number(text, least, most); },
          .read =
              [=](ChatChoices& choices) {
                return field(choices) ? fmt::to_string(*field(choices)) : std::string();
              }};
}

/// `field` leads to something that holds the index of one of `words`.
template <typename Value, typename Field>
ChatSetting word_setting(std::string_view name, std::string_view help, Field field,
                         const std::vector<std::string_view>& words = {"off", "on"}) {
  const auto write = [=](ChatChoices& choices, std::string_view text) {
    const auto found = std::ranges::find(words, text);
    if (found == words.end()) {
      throw UsageError(fmt::format("expected {}, not \"{}\"", fmt::join(words, " or "), text));
    }
    field(choices) = static_cast<Value>(found - words.begin());
  };
  const auto read = [=](ChatChoices& choices) {
    const std::optional<Value> value = field(choices);
    return value ? std::string(words[static_cast<size_t>(*value)]) : std::string();
  };
  return {name, help, words, write, read};
}

template <typename T>
auto of_sampling(T llm::SamplingOptions::* member) {
  return [member](ChatChoices& choices) -> T& { return choices.request.sampling.*member; };
}

template <typename T>
auto of_request(T engine::ChatRequest::* member) {
  return [member](ChatChoices& choices) -> T& { return choices.request.*member; };
}

template <typename T>
auto of_chat(T ChatChoices::* member) {
  return [member](ChatChoices& choices) -> T& { return choices.*member; };
}

const std::vector<ChatSetting>& chat_settings() {
  using Request = engine::ChatRequest;
  using Sampling = llm::SamplingOptions;
  static const std::vector<ChatSetting> table = {
      number_setting<float>("temperature", "0 always takes the likeliest token",
                            of_sampling(&Sampling::temperature)),
      number_setting<int>("top_k", "Keep this many of the likeliest tokens; 0 keeps all",
                          of_sampling(&Sampling::top_k)),
      number_setting<float>("top_p", "Keep the likeliest tokens that sum to this",
                            of_sampling(&Sampling::top_p), 0, 1),
      number_setting<float>("min_p", "Drop tokens under this share of the likeliest",
                            of_sampling(&Sampling::min_p), 0, 1),
      number_setting<float>("repeat_penalty", "Above 1 discourages repeats",
                            of_sampling(&Sampling::repeat_penalty)),
      number_setting<float>("presence_penalty", "Against a token already in the reply",
                            of_sampling(&Sampling::presence_penalty), -100, 100),
      number_setting<float>("frequency_penalty", "The same, for each time that it is there",
                            of_sampling(&Sampling::frequency_penalty), -100, 100),
      number_setting<uint64_t>("seed", "Makes sampling repeatable", of_sampling(&Sampling::seed)),
      number_setting<int64_t>("max_tokens", "Most tokens of a reply",
                              of_request(&Request::max_tokens), 1),
      word_setting<bool>("thinking", "Whether the model reasons first",
                         of_request(&Request::thinking)),
      number_setting<int64_t>("thinking_budget", "Most tokens of reasoning",
                              of_request(&Request::thinking_budget)),
      word_setting<WhenFull>("when_full", "ask, drop or stop, when old turns no longer fit",
                             of_chat(&ChatChoices::when_full), {"ask", "drop", "stop"}),
      word_setting<bool>("wrap", "Break lines between words", of_chat(&ChatChoices::wraps)),
      word_setting<bool>("stats", "Show the speed after each reply",
                         of_chat(&ChatChoices::shows_stats))};
  return table;
}

/// A flag's spelling, such as --top-k, is understood too.
const ChatSetting& find_setting(std::string_view typed) {
  std::string name = lower_case(typed.starts_with("--") ? typed.substr(2) : typed);
  std::ranges::replace(name, '-', '_');
  const auto found = std::ranges::find(chat_settings(), name, &ChatSetting::name);
  if (found != chat_settings().end()) return *found;
  throw Error(ErrorCode::kInvalidArgument, "{:.100} is not a setting; /set lists them", typed);
}

/// With the model's own values in place of those that are unset.
ChatChoices in_force(ChatChoices choices, const llm::Settings& model) {
  engine::ChatRequest& request = choices.request;
  const llm::Sampling sampling = model.sampling.with(request.sampling);
  request.sampling.temperature = sampling.temperature;
  request.sampling.top_k = sampling.top_k;
  request.sampling.top_p = sampling.top_p;
  request.sampling.min_p = sampling.min_p;
  request.sampling.repeat_penalty = sampling.repeat_penalty;
  request.sampling.presence_penalty = sampling.presence_penalty + sampling.reply_presence_penalty;
  request.sampling.frequency_penalty =
      sampling.frequency_penalty + sampling.reply_frequency_penalty;
  if (!request.max_tokens) request.max_tokens = model.max_tokens;
  if (!request.thinking) request.thinking = model.thinking;
  return choices;
}

}  // namespace

void ChatSettings::apply(Changes changes) {
  ChatChoices choices = flags_;
  for (const auto& [name, value] : changes) {
    try {
      find_setting(name).write(choices, value);
    } catch (const UsageError& error) {
      throw Error(ErrorCode::kInvalidArgument, "{}: {}", name, error.what());
    }
  }
  choices.request.sampling.validate();
  now_ = std::move(choices);
  changes_ = std::move(changes);
}

std::string ChatSettings::set(std::string_view name, std::string_view value) {
  std::string known(find_setting(name).name);
  Changes changes = changes_;
  changes[known] = lower_case(value);
  if (changes[known] == kDefault) changes.erase(known);
  apply(std::move(changes));
  return known;
}

ChatSettings::Changes ChatSettings::restore(const Changes& saved) {
  ChatChoices untouched;
  Changes made;
  for (const auto& [name, value] : saved) {
    const ChatSetting& setting = find_setting(name);
    if (setting.read(flags_) == setting.read(untouched)) made[std::string(setting.name)] = value;
  }
  Changes changes = made;
  changes.insert(changes_.begin(), changes_.end());
  apply(std::move(changes));
  return made;
}

void ChatSettings::advance_seed() {
  std::optional<uint64_t>& seed = now_.request.sampling.seed;
  if (!seed) return;
  ++*seed;
  if (changes_.contains("seed")) {
    changes_["seed"] = fmt::to_string(*seed);
  } else {
    flags_.request.sampling.seed = seed;
  }
}

Table ChatSettings::describe(const llm::Settings& model) const {
  ChatChoices choices = in_force(now_, model);
  Table rows;
  for (const ChatSetting& setting : chat_settings()) {
    const std::string value = setting.read(choices);
    rows.push_back(
        {std::string(setting.name), value.empty() ? "unset" : value, std::string(setting.help)});
  }
  return rows;
}

std::vector<std::string> ChatSettings::spellings(bool with_values) {
  std::vector<std::string> all;
  for (const ChatSetting& setting : chat_settings()) {
    if (!with_values) {
      all.push_back(fmt::format("{} ", setting.name));
      continue;
    }
    for (const std::string_view word : setting.words) {
      all.push_back(fmt::format("{} {}", setting.name, word));
    }
    all.push_back(fmt::format("{} {}", setting.name, kDefault));
  }
  return all;
}

}  // namespace minnow::cli
