#include "cli/chat/chat.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <system_error>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/json.h"
#include "cli/chat/chat_file.h"
#include "cli/chat/line_editor.h"
#include "cli/format.h"
#include "cli/interrupt.h"
#include "cli/reply_printer.h"
#include "engine/messages.h"

namespace minnow::cli {
namespace {

namespace fs = std::filesystem;

/// A path as typed, or as a terminal writes a dropped file: quoted, or with backslashes.
fs::path typed_path(std::string_view typed) {
  std::error_code ignored;
  if (fs::exists(typed, ignored)) return typed;
  std::string path;
  if (typed.size() > 1 && (typed[0] == '"' || typed[0] == '\'') && typed.ends_with(typed[0])) {
    path = typed.substr(1, typed.size() - 2);
  } else {
    for (size_t i = 0; i < typed.size(); ++i) {
      if (typed[i] == '\\' && fs::path::preferred_separator == '/' && i + 1 < typed.size()) ++i;
      path += typed[i];
    }
  }
  return with_home_expanded(path);
}

/// Whether it is a slash and letters, unlike "/usr/bin" or "//".
bool looks_like_command(std::string_view word) {
  return word.size() > 1 && word[0] == '/' &&
         std::ranges::all_of(word.substr(1), [](unsigned char c) {
           return std::isalpha(c) != 0 || c == '?' || c == '!';
         });
}

bool ends_with_role(const Json& messages, engine::Role role) {
  return !messages.empty() && engine::ChatMessage(messages.back()).role() == role;
}

Json assistant_message(const engine::ChatReply& reply) {
  Json message = engine::make_message(engine::Role::kAssistant, reply.text);
  if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
  return message;
}

/// The chat's messages change only when a turn or a command has succeeded.
class Session {
 public:
  Session(engine::ChatModel& model, engine::ChatRequest request, Json messages,
          std::vector<std::string> image_urls, Console& console)
      : model_(model),
        request_(std::move(request)),
        console_(console),
        messages_(std::move(messages)),
        attached_(std::move(image_urls)) {
    request_.picture_decoder = std::make_shared<engine::PictureDecoder>();
    check_can_go_on(messages_, attached_);
  }

  [[nodiscard]] bool ended() const { return ended_; }

  void handle(const std::string& input) {
    const std::string_view line = trimmed(input);
    const std::string_view word = line.substr(0, line.find_first_of(" \t\n"));
    if (looks_like_command(word)) return run_command(word, trimmed(line.substr(word.size())));
    unanswered_ = engine::user_message(input, std::exchange(attached_, {}));
    send_unanswered();
  }

 private:
  struct SlashCommand {
    std::string_view name;
    std::string_view argument;  // Empty if it takes none.
    std::string_view help;      // Empty for another name of a listed command.
    void (Session::*run)(std::string_view);
  };
  static const std::array<SlashCommand, 11> kCommands;

  void run_command(std::string_view name, std::string_view argument) {
    const auto* command = std::ranges::find(kCommands, name, &SlashCommand::name);
    if (command == kCommands.end()) {
      throw Error(ErrorCode::kInvalidArgument, "{} is not a command; /help lists them", name);
    }
    if (argument.empty() != command->argument.empty()) {
      throw Error(ErrorCode::kInvalidArgument, "usage: {} {}", name, command->argument);
    }
    (this->*command->run)(argument);
  }

  [[nodiscard]] engine::ChatRequest request_for(Json messages) const {
    engine::ChatRequest request = request_;
    request.input = engine::Messages(std::move(messages));
    return request;
  }

  /// Throws what a next turn would throw, whatever its text.
  void check_can_go_on(Json messages, std::span<const std::string> image_urls) {
    if (!ends_with_role(messages, engine::Role::kUser) || !image_urls.empty()) {
      messages.push_back(engine::user_message("?", image_urls));
    }
    (void)model_.count_tokens(request_for(std::move(messages)));
  }

  /// Makes `messages` and their answer the chat, unless it is stopped before it has any text.
  bool answer(Json messages) {
    ReplyPrinter printer(console_, request_);
    engine::ReplyStream stream = model_.start(request_for(messages), console_.monitor());
    const engine::ChatReply reply =
        stream.finish([&](const engine::ReplyEvent& event) { printer.show(event); });
    printer.finish(reply, model_.model().context());
    if (reply.ending == engine::Ending::kCancelled) {
      console_.note("Stopped. /retry answers again.");
      if (reply.text.empty()) return false;
    }
    messages.push_back(assistant_message(reply));
    messages_ = std::move(messages);
    console_.print("\n");
    return true;
  }

  void send_unanswered() {
    Json messages = messages_;
    messages.push_back(*unanswered_);
    if (answer(std::move(messages))) unanswered_.reset();
  }

  void retry(std::string_view /*argument*/) {
    // The same seed would give the same reply.
    if (request_.sampling.seed) ++*request_.sampling.seed;
    if (unanswered_) return send_unanswered();
    Json messages = messages_;
    if (ends_with_role(messages, engine::Role::kAssistant)) {
      messages.erase(messages.size() - 1);
    }
    if (std::ranges::all_of(messages, engine::is_system_message)) {
      throw Error(ErrorCode::kInvalidArgument, "there is nothing to answer again yet");
    }
    answer(std::move(messages));
  }

  void clear(std::string_view /*argument*/) {
    messages_.erase(std::find_if_not(messages_.begin(), messages_.end(), engine::is_system_message),
                    messages_.end());
    attached_.clear();
    unanswered_.reset();
    origin_ = {};
    model_.clear_cache();
    console_.note("The chat is cleared.");
  }

  void attach(std::string_view argument) {
    const fs::path path = typed_path(argument);
    std::vector<std::string> urls = attached_;
    urls.push_back(engine::image_file_url(path));
    check_can_go_on(Json::array(), {&urls.back(), 1});
    attached_ = std::move(urls);
    console_.note(fmt::format("{} will go with your next message.", path.string()));
  }

  void save(std::string_view argument) { write_chat(argument, &origin_); }

  void save_over(std::string_view argument) { write_chat(argument, nullptr); }

  void write_chat(std::string_view argument, const ChatOrigin* origin) {
    const fs::path path = typed_path(argument);
    Json messages = messages_;
    if (unanswered_) messages.push_back(*unanswered_);
    save_chat(path, messages, origin);
    origin_.remember(path);
    console_.note(fmt::format("Saved {} messages to {}.", messages.size(), path.string()));
  }

  void load(std::string_view argument) {
    const fs::path path = typed_path(argument);
    Json messages = read_messages(path, console_.monitor());
    try {
      check_can_go_on(messages, {});
    } catch (const Error& error) {
      throw error.within(path.string());
    }
    console_.note(fmt::format("Loaded {} messages from {}.", messages.size(), path.string()));
    if (ends_with_role(messages, engine::Role::kUser)) {
      console_.note("The last has no reply; /retry answers it.");
    }
    messages_ = std::move(messages);
    unanswered_.reset();
    origin_ = {};
    origin_.remember(path);
  }

  void help(std::string_view /*argument*/) {
    Table rows;
    for (const SlashCommand& command : kCommands) {
      if (command.help.empty()) continue;
      rows.push_back(
          {fmt::format("{} {}", command.name, command.argument), std::string(command.help)});
    }
    rows.push_back({R"("""...""")", "A message of several lines; so is a paste, or Alt-Enter"});
    rows.push_back({"Ctrl-C", "Stop the reply, or drop what you have typed"});
    console_.print(format_table(rows, 2) + "\n");
  }

  void leave(std::string_view /*argument*/) { ended_ = true; }

  engine::ChatModel& model_;
  engine::ChatRequest request_;  // With no input.
  Console& console_;
  Json messages_;
  std::vector<std::string> attached_;  // Pictures for the next message.
  ChatOrigin origin_;
  std::optional<Json> unanswered_;  // From a failed turn; the next message replaces it.
  bool ended_ = false;
};

const std::array<Session::SlashCommand, 11> Session::kCommands = {{
    {"/retry", "", "Answer the last message again", &Session::retry},
    {"/clear", "", "Start afresh, keeping the system message", &Session::clear},
    {"/image", "FILE", "Attach a picture to the next message", &Session::attach},
    {"/save", "FILE", "Save the chat, with its pictures", &Session::save},
    {"/save!", "FILE", "The same, even if the file holds another chat", &Session::save_over},
    {"/load", "FILE", "Go on from a saved chat, or a JSON array of messages", &Session::load},
    {"/help", "", "Show this list", &Session::help},
    {"/exit", "", "Leave; so does Ctrl-D", &Session::leave},
    {"/?", "", "", &Session::help},
    {"/quit", "", "", &Session::leave},
    {"/bye", "", "", &Session::leave},
}};

}  // namespace

void chat(engine::ChatModel& model, const engine::ChatRequest& request, Json messages,
          std::vector<std::string> image_urls, Console& console) {
  Session session(model, request, std::move(messages), std::move(image_urls), console);
  LineEditor editor;
  exit_on_second_interrupt(false);
  console.note("Type a message, /help for commands, or Ctrl-D to leave.");
  while (!session.ended()) {
    interruption().reset();
    const std::optional<std::string> input = editor.read_message();
    if (!input) break;
    if (interruption().cancelled()) console.note("To leave, type /exit or Ctrl-D.");
    if (trimmed(*input).empty()) continue;
    interruption().reset();
    try {
      session.handle(*input);
    } catch (const Error& error) {
      console.error(error.what());
      if (error.code() == ErrorCode::kContextFull) {
        console.note("The chat is as it was: send less, or /save it and /clear.");
      }
    } catch (const std::bad_alloc&) {
      console.error("out of memory; the chat is as it was");
    }
  }
  interruption().reset();
}

}  // namespace minnow::cli
