// The only file that includes CLI11, which is slow to compile.

#include "cli/options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <utility>

namespace minnow::cli {
namespace {

constexpr size_t kHelpColumn = 32;

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }

bool is_digits(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Shows an option's placeholder, and none of CLI11's notes on its type and count.
class HelpFormat : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string& placeholder = option->get_option_text();
    return placeholder.empty() ? placeholder : " " + placeholder;
  }
};

CLI::Option* add(CLI::App& app, const Option& option) {
  const bool is_switch = option.placeholder.empty() && !is_positional(option);
  CLI::Option* added = is_switch ? app.add_flag(option.names)->disable_flag_override()
                                 : app.add_option(option.names)->option_text(option.placeholder);
  added->description(option.help)->required(option.is_required)->take_all();
  if (!is_positional(option)) return added->group(option.group);
  return option.repeats ? added->expected(1, -1)->allow_extra_args() : added;
}

void apply(const Option& option, const CLI::Option& parsed) {
  try {
    for (const std::string& word : parsed.results()) option.set(word);
  } catch (const UsageError& error) {
    // CLI11 gives no name for an option that is left out of the help.
    const std::string name = option.group.empty() ? option.names : parsed.get_name();
    throw UsageError(fmt::format("{}: {}", name, error.what()));
  }
}

/// In the order that CLI11 wants. It would take the next word as the value of `--name=`, which is
/// what `--name=$EMPTY` gives.
std::vector<std::string> reversed_words(const CLI::App& app, std::span<const std::string> words) {
  std::vector<std::string> split;
  bool all_text = false;
  for (const std::string& word : words) {
    all_text = all_text || word == "--";
    const std::string name = word.substr(0, word.size() - 1);
    const bool empty_value = !all_text && word.starts_with("--") && word.ends_with('=') &&
                             app.get_option_no_throw(name) != nullptr;
    split.push_back(empty_value ? name : word);
    if (empty_value) split.emplace_back();
  }
  return {split.rbegin(), split.rend()};
}

void refuse_extras(const std::vector<std::string>& extras) {
  for (const std::string& word : extras) {
    if (!word.starts_with('-') || word == "--") continue;
    const bool is_text = word.find(' ') < word.find('=');
    throw UsageError(is_text ? "put -- before text that starts with a dash"
                             : "unknown option " + word);
  }
  for (const std::string& word : extras) {
    if (word == "--") continue;
    throw UsageError(
        fmt::format("unexpected argument \"{}\"; put text that has spaces in quotes", word));
  }
}

}  // namespace

Option& Options::custom(std::string names, std::string placeholder, std::string help,
                        std::function<void(const std::string&)> set) {
  if (!refusal_.empty()) {
    set = [reason = refusal_](const std::string&) { throw UsageError(reason); };
  }
  options_.push_back(
      {std::move(names), std::move(placeholder), std::move(help), std::move(set), group_});
  return options_.back();
}

Option& Options::list(const char* names, const char* placeholder, std::vector<std::string>& target,
                      const char* help) {
  Option& option = custom(names, placeholder, help,
                          [&target](const std::string& word) { target.push_back(word); });
  option.repeats = true;
  return option;
}

Option& Options::choice(const char* names, const std::string& words, const char* help,
                        std::function<void(const std::string&)> set) {
  return custom(names, words, help, [words, set = std::move(set)](const std::string& word) {
    if (word.find('|') != std::string::npos ||
        ("|" + words + "|").find("|" + word + "|") == std::string::npos) {
      throw UsageError(fmt::format("expected {}, not \"{}\"", words, word));
    }
    set(word);
  });
}

const Option* Options::find(std::string_view long_name) const {
  const auto found = std::ranges::find_if(
      options_, [&](const Option& option) { return option.names.ends_with(long_name); });
  return found == options_.end() ? nullptr : &*found;
}

std::vector<std::string> Options::spelt_out(std::span<const std::string> arguments) const {
  std::vector<std::string> words(arguments.begin(), arguments.end());
  for (size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    std::string name = words[i].substr(0, words[i].find('='));
    if (!name.starts_with("--") || name.size() == 2) continue;
    std::vector<std::string> matches;
    for (const std::string& full : abbreviated_) {
      if (find(name) == nullptr && full.starts_with(name)) matches.push_back(full);
    }
    if (matches.size() > 1) {
      throw UsageError(fmt::format("{} could be {} or {}", name, matches[0], matches[1]));
    }
    if (!matches.empty()) words[i].replace(0, std::exchange(name, matches[0]).size(), matches[0]);
    const Option* option = find(words[i]);
    if (option == nullptr || option->placeholder.empty()) continue;
    if (option->implied_number && (i + 1 == words.size() || !is_digits(words[i + 1]))) {
      words[i] += fmt::format("={}", *option->implied_number);
    } else {
      ++i;  // Its value is only text.
    }
  }
  return words;
}

std::optional<std::string> Options::parse(const std::string& command, const std::string& summary,
                                          std::span<const std::string> arguments) const {
  CLI::App app(summary + "\n", "minnow " + command);
  app.allow_windows_style_options(false);  // A path or a prompt may start with a slash.
  app.formatter(std::make_shared<HelpFormat>());
  app.get_formatter()->column_width(kHelpColumn);
  app.get_formatter()->label("Positionals", "Arguments");
  app.set_help_flag("-h,--help", "Show this help");
  app.allow_extras()->footer(examples_);
  app.allow_windows_style_options(false);  // A prompt or a path may start with a slash.
  std::vector<const CLI::Option*> parsed;
  parsed.reserve(options_.size());
  for (const Option& option : options_) parsed.push_back(add(app, option));

  std::vector<std::string> reversed = reversed_words(app, spelt_out(arguments));
  try {
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  refuse_extras(app.remaining());
  for (size_t i = 0; i < options_.size(); ++i) apply(options_[i], *parsed[i]);
  return std::nullopt;
}

}  // namespace minnow::cli
