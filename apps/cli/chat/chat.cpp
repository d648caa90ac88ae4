#include "cli/chat/chat.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <system_error>

#include "base/ascii.h"
#include "base/files.h"
#include "cli/chat/context_window.h"
#include "cli/chat/conversation.h"
#include "cli/chat/documents.h"
#include "cli/chat/line_editor.h"
#include "cli/chat/typed_paths.h"
#include "cli/format.h"
#include "cli/interrupt.h"
#include "cli/line_wrapper.h"
#include "engine/image_files.h"
#include "engine/model_names.h"

namespace minnow::cli {
namespace {

namespace fs = std::filesystem;

/// Whether it is a slash and letters, unlike "/usr/bin" or "//".
bool looks_like_command(std::string_view word) {
  return word.size() > 1 && word[0] == '/' &&
         std::ranges::all_of(word.substr(1), [](unsigned char c) {
           return std::isalpha(c) != 0 || c == '?' || c == '!';
         });
}

/// The first word, and the rest.
std::pair<std::string_view, std::string_view> split_word(std::string_view line,
                                                         std::string_view ends = " \t\n") {
  const size_t end = std::min(line.find_first_of(ends), line.size());
  return {line.substr(0, end), trimmed(line.substr(std::min(end + 1, line.size())))};
}

/// Without one pair of quotes, or of triple quotes, around the whole.
std::string_view unquoted(std::string_view text) {
  for (const std::string_view quote : {R"(""")", R"(")"}) {
    if (text.size() >= 2 * quote.size() && text.starts_with(quote) &&
        text.find(quote, quote.size()) == text.size() - quote.size()) {
      return trimmed(text.substr(quote.size(), text.size() - 2 * quote.size()));
    }
  }
  return text;
}

/// The last turn, shortened, to remind the user where the chat stood.
std::string recap(const Json& messages) {
  constexpr size_t kLongestBytes = 400;
  const size_t turns = count_turns(messages);
  if (turns == 0) return {};
  std::string lines;
  for (size_t i = start_of_turn(messages, turns - 1); i < messages.size(); ++i) {
    const engine::ChatMessage message(messages[i]);
    const std::string text(trimmed(message.text()));
    lines += fmt::format("{}: {}{}\n", message.role() == engine::Role::kUser ? "You" : "Reply",
                         head(text, kLongestBytes), text.size() > kLongestBytes ? "..." : "");
  }
  return LineWrapper().add(lines + "\n", Console::columns());
}

/// Reads what the user types, and carries out its commands.
class Session {
 public:
  Session(engine::ChatModel& model, const engine::ChatRequest& request, ChatStart start,
          Console& console)
      : model_(model.model()),
        name_(std::move(start.model)),
        encoding_(std::move(start.encoding)),
        console_(console),
        settings_(request),
        conversation_(model, settings_, console,
                      [this](const std::string& question) { return ask(question); }) {
    for (std::string& url : start.image_urls) conversation_.attach_picture(std::move(url));
    if (start.file.empty()) {
      conversation_.replace(std::move(start.chat.messages));
    } else {
      go_on_from(start.chat, start.file);
    }
  }

  void run() {
    console_.note("Type a message, /help for commands, or Ctrl-D to leave.");
    while (!ended_) {
      interruption().reset();
      const std::optional<std::string> input = editor_.read_message();
      if (!input) break;
      if (interruption().cancelled()) console_.note("To leave, type /exit or Ctrl-D.");
      if (trimmed(*input).empty()) continue;
      interruption().reset();
      try {
        handle(*input);
      } catch (const Error& error) {
        report(error);
      } catch (const std::bad_alloc&) {
        console_.error("out of memory; the chat is as it was");
      }
    }
    interruption().reset();
  }

 private:
  struct SlashCommand {
    std::string_view name;
    std::string_view argument;  // Empty if it takes none, and in brackets if it need not.
    std::string_view help;      // Empty for another name of a listed command.
    void (Session::*run)(std::string_view);
  };
  static const std::array<SlashCommand, 16> kCommands;

  static std::vector<std::string> complete(std::string_view typed) {
    std::vector<std::string> lines;
    const size_t space = typed.find(' ');
    for (const SlashCommand& command : kCommands) {
      if (space == std::string_view::npos && typed.starts_with('/') && !command.help.empty()) {
        lines.push_back(fmt::format("{}{}", command.name, command.argument.empty() ? "" : " "));
      }
      if (space == std::string_view::npos || typed.substr(0, space) != command.name) continue;
      const std::string_view argument = typed.substr(space + 1);
      if (command.argument.find("FILE") != std::string_view::npos) {
        for (const std::string& end : path_endings(argument)) {
          lines.push_back(std::string(typed) + end);
        }
      } else if (command.run == &Session::set) {
        const bool has_name = argument.find(' ') != std::string_view::npos;
        for (const std::string& words : ChatSettings::spellings(has_name)) {
          lines.push_back("/set " + words);
        }
      }
    }
    std::erase_if(lines, [&](const std::string& line) { return !line.starts_with(typed); });
    return lines;
  }

  /// Ctrl-C and Ctrl-D answer no.
  std::string ask(const std::string& question) {
    console_.print(question + "\n");
    const std::optional<std::string> answer = editor_.read_message();
    return answer && !interruption().cancelled() ? std::string(trimmed(*answer)) : "no";
  }

  void report(const Error& error) {
    if (error.code() == ErrorCode::kCancelled) {
      return console_.note("Stopped. /retry answers again.");
    }
    console_.error(engine::with_typed_names(error, {&name_, 1}).what());
    if (error.code() == ErrorCode::kContextFull) {
      console_.note("The chat is as it was: send less, /undo a turn, or /save it and /clear.");
    }
  }

  void handle(const std::string& input) {
    const auto [name, argument] = split_word(trimmed(input));
    if (!looks_like_command(name)) return conversation_.say(input);
    const auto* command = std::ranges::find(kCommands, name, &SlashCommand::name);
    if (command == kCommands.end()) {
      throw Error(ErrorCode::kInvalidArgument, "{} is not a command; /help lists them", name);
    }
    const bool is_optional =
        command->argument.starts_with('[') || (name.starts_with("/save") && !file_.empty());
    if (!is_optional && argument.empty() != command->argument.empty()) {
      throw Error(ErrorCode::kInvalidArgument, "usage: {} {}", name, command->argument);
    }
    (this->*command->run)(argument);
  }

  void retry(std::string_view /*argument*/) { conversation_.retry(); }

  void undo(std::string_view /*argument*/) {
    console_.note(fmt::format("Took back {}.", conversation_.undo()));
  }

  void clear(std::string_view /*argument*/) {
    conversation_.clear();
    origin_ = {};
    file_.clear();
    console_.note("The chat is cleared.");
  }

  void attach_picture(std::string_view argument) {
    const fs::path path = typed_path(argument);
    conversation_.attach_picture(engine::image_file_url(path));
    console_.note(fmt::format("{} will go with your next message.", path.string()));
  }

  void attach_file(std::string_view argument) {
    const fs::path path = typed_path(argument);
    std::string bytes = read_file(path, kMaxDocumentBytes);
    if (image::is_picture_file(bytes)) return attach_picture(argument);
    try {
      const int64_t tokens = conversation_.attach_document(
          quote_document(path.filename().string(), std::move(bytes), encoding_));
      console_.note(
          fmt::format("{} ({} tokens) will go with your next message.", path.string(), tokens));
    } catch (const Error& error) {
      throw error.within(path.string());
    }
  }

  void system(std::string_view argument) {
    if (argument.empty()) return show_system();
    const std::string text(unquoted(argument));
    const bool removes = text.empty() || argument == "off";
    conversation_.set_system(removes ? std::nullopt : std::optional(text));
    console_.note(removes ? "The system message is removed." : "The system message is set.");
  }

  void show_system() {
    const Json messages = conversation_.messages();
    const size_t count = count_system_messages(messages);
    if (count == 0) console_.print("There is no system message; /system TEXT sets one.\n");
    for (size_t i = 0; i < count; ++i) {
      console_.print(engine::ChatMessage(messages[i]).text() + "\n");
    }
  }

  void set(std::string_view argument) {
    if (argument.empty()) {
      return console_.print(format_table(settings_.describe(model_.settings()), 2) + "\n");
    }
    auto [name, value] = split_word(argument, " \t\n=");
    // These two are how Ollama spells them.
    if (name == "system") return system(value);
    if (name == "parameter") return set(value);
    if (value.starts_with('=')) value = trimmed(value.substr(1));
    if (value.empty()) {
      throw Error(ErrorCode::kInvalidArgument, "usage: /set NAME VALUE; /set alone lists them");
    }
    const std::string known = settings_.set(name, value);
    console_.note(fmt::format("Set {} to {}.", known, value));
    if (known == "thinking" && settings_.now().request.thinking == true &&
        !model_.chat_template().knows_thinking()) {
      console_.warn("it has no effect: this model's chat template has no such switch");
    }
  }

  void stats(std::string_view /*argument*/) {
    console_.print(format_table(conversation_.statistics(), 2) + "\n");
  }

  void save(std::string_view argument) { write_chat(argument, &origin_); }

  void save_over(std::string_view argument) { write_chat(argument, nullptr); }

  void write_chat(std::string_view argument, const ChatOrigin* origin) {
    const fs::path path = argument.empty() ? file_ : typed_path(argument);
    const SavedChat chat{conversation_.messages(), settings_.changes()};
    save_chat(path, chat, origin);
    origin_.remember(path);
    file_ = path;
    console_.note(fmt::format("Saved {} messages to {}.", chat.messages.size(), path.string()));
  }

  void load(std::string_view argument) {
    const fs::path path = typed_path(argument);
    go_on_from(read_chat(path, console_.monitor()), path);
  }

  void go_on_from(const SavedChat& chat, const fs::path& path) {
    ChatSettings settings = settings_;
    ChatSettings::Changes restored;
    try {
      restored = settings.restore(chat.settings);
      conversation_.replace(chat.messages);
    } catch (const Error& error) {
      throw error.within(path.string());
    }
    settings_ = std::move(settings);
    origin_ = {};
    origin_.remember(path);
    file_ = path;
    console_.note(fmt::format("Loaded {} messages from {}.", chat.messages.size(), path.string()));
    for (const auto& [name, value] : restored) {
      console_.note(fmt::format("Set {} to {}, as it was there.", name, value));
    }
    console_.aside(recap(chat.messages));
    if (ends_with_role(chat.messages, engine::Role::kUser)) {
      console_.note("The last has no reply; /retry answers it.");
    }
  }

  void help(std::string_view /*argument*/) {
    Table rows;
    for (const SlashCommand& command : kCommands) {
      if (command.help.empty()) continue;
      rows.push_back(
          {fmt::format("{} {}", command.name, command.argument), std::string(command.help)});
    }
    rows.push_back({R"("""...""")", "A message of several lines; so is a paste, or Alt-Enter"});
    rows.push_back({"Tab", "Complete a command, a setting or a file's name"});
    rows.push_back({"Ctrl-C", "Stop the reply, or drop what you have typed"});
    console_.print(format_table(rows, 2) + "\n");
  }

  void leave(std::string_view /*argument*/) { ended_ = true; }

  const llm::Model& model_;
  std::string name_;
  std::string encoding_;
  Console& console_;
  LineEditor editor_{complete};
  ChatSettings settings_;
  Conversation conversation_;
  ChatOrigin origin_;
  fs::path file_;  // The last that this chat was loaded from or saved to.
  bool ended_ = false;
};

const std::array<Session::SlashCommand, 16> Session::kCommands = {{
    {"/retry", "", "Answer the last message again", &Session::retry},
    {"/undo", "", "Take back the last turn, or what is attached", &Session::undo},
    {"/clear", "", "Start afresh, keeping the system message", &Session::clear},
    {"/file", "FILE", "Attach a text file to the next message", &Session::attach_file},
    {"/image", "FILE", "Attach a picture to the next message", &Session::attach_picture},
    {"/system", "[TEXT|off]", "Show, set or remove the system message", &Session::system},
    {"/set", "[NAME VALUE]", "List the settings, or change one", &Session::set},
    {"/stats", "", "Show the context in use and the last reply's speed", &Session::stats},
    {"/save", "FILE", "Save the chat; with no FILE, to its last one", &Session::save},
    {"/save!", "FILE", "The same, even if the file holds another chat", &Session::save_over},
    {"/load", "FILE", "Go on from a saved chat, or a JSON array of messages", &Session::load},
    {"/help", "", "Show this list", &Session::help},
    {"/exit", "", "Leave; so does Ctrl-D", &Session::leave},
    {"/?", "", "", &Session::help},
    {"/quit", "", "", &Session::leave},
    {"/bye", "", "", &Session::leave},
}};

}  // namespace

void chat(engine::ChatModel& model, const engine::ChatRequest& request, ChatStart start,
          Console& console) {
  Session session(model, request, std::move(start), console);
  exit_on_second_interrupt(false);
  session.run();
}

}  // namespace minnow::cli
