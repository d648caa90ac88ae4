#include "cli/chat/line_editor.h"

#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cstdio>
#include <new>
#include <string_view>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/utf8.h"
#include "cli/format.h"
#include "cli/interrupt.h"

namespace minnow::cli {
namespace {

constexpr std::string_view kFence = R"(""")";
constexpr int kHistorySize = 1000;

/// libedit drops what the locale cannot decode, and containers often have no locale set.
void use_utf8_locale() {
  for (const char* name : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) == nullptr) continue;
    if (std::string_view(nl_langinfo(CODESET)) == "UTF-8") return;
  }
}

/// Takes in a paste up to the mark that the terminal ends it with, so that its line ends do not
/// send the message.
unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
  constexpr std::wstring_view kEnd = L"\033[201~";
  std::wstring text;
  wchar_t previous = 0;
  for (wchar_t next = 0; !text.ends_with(kEnd); previous = next) {
    if (el_wgetc(editor, &next) != 1) return CC_ERROR;
    if (next != L'\n' || previous != L'\r') text += next == L'\r' ? L'\n' : next;
  }
  text.resize(text.size() - kEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

unsigned char insert_line_end(EditLine* editor, wint_t /*key*/) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

/// What libedit's callbacks need.
struct Client {
  const wchar_t* prompt = L"";
  LineEditor::Completer completer;
  std::FILE* screen = nullptr;
};

const Client& client_of(EditLine* editor) {
  void* client = nullptr;
  el_wget(editor, EL_CLIENTDATA, &client);
  return *static_cast<const Client*>(client);
}

const wchar_t* current_prompt(EditLine* editor) { return client_of(editor).prompt; }

unsigned char complete(EditLine* editor, wint_t /*key*/) {
  const Client& client = client_of(editor);
  const LineInfo* line = el_line(editor);
  const std::string typed(line->buffer, line->cursor);
  std::vector<std::string> choices = client.completer(typed);
  std::erase_if(choices, [&](const std::string& one) { return !one.starts_with(typed); });
  if (choices.empty()) return CC_REFRESH_BEEP;
  std::string shared = choices.front();
  for (const std::string& one : choices) {
    shared.erase(std::ranges::mismatch(shared, one).in1, shared.end());
  }
  while (!is_valid_utf8(shared)) shared.pop_back();
  if (shared.size() > typed.size()) el_insertstr(editor, shared.c_str() + typed.size());
  if (shared.size() > typed.size() || choices.size() == 1) return CC_REFRESH;
  std::string list = "\n";
  for (const std::string& one : choices) list += harmless(one.substr(typed.rfind(' ') + 1)) + "  ";
  std::fputs((list + "\n").c_str(), client.screen);
  return CC_REDISPLAY;
}

bool is_open_block(std::string_view text) {
  text = trimmed(text);
  return text.starts_with(kFence) && text.find(kFence, kFence.size()) == std::string_view::npos;
}

std::string without_fences(const std::string& message) {
  std::string_view text = trimmed(message);
  if (text.size() < 2 * kFence.size() || !text.starts_with(kFence) || !text.ends_with(kFence)) {
    return message;
  }
  text = text.substr(kFence.size(), text.size() - 2 * kFence.size());
  if (text.starts_with('\n')) text.remove_prefix(1);
  if (text.ends_with('\n')) text.remove_suffix(1);
  return std::string(text);
}

}  // namespace

struct LineEditor::Session {
  std::FILE* screen = isatty(STDOUT_FILENO) != 0 ? stdout : stderr;
  std::unique_ptr<HistoryW, decltype(&history_wend)> history{history_winit(), history_wend};
  std::unique_ptr<EditLine, decltype(&el_end)> editor{el_init("minnow", stdin, screen, stderr),
                                                      el_end};

  Client client{.screen = screen};

  void write(const char* text) const {
    std::fputs(text, screen);
    std::fflush(screen);
  }

  void mark_pastes(bool on) const {
    if (environment("TERM") != "dumb") write(on ? "\033[?2004h" : "\033[?2004l");
  }
};

LineEditor::LineEditor(Completer completer) {
  use_utf8_locale();
  session_ = std::make_unique<Session>();
  EditLine* editor = session_->editor.get();
  if (editor == nullptr || !session_->history) throw std::bad_alloc();
  el_wset(editor, EL_CLIENTDATA, &session_->client);
  HistEventW event;
  history_w(session_->history.get(), &event, H_SETSIZE, kHistorySize);
  history_w(session_->history.get(), &event, H_SETUNIQUE, 1);
  el_wset(editor, EL_HIST, history_w, session_->history.get());
  el_wset(editor, EL_EDITOR, L"emacs");
  el_wset(editor, EL_SIGNAL, 1);
  el_wset(editor, EL_PROMPT, current_prompt);
  el_wset(editor, EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
  el_wset(editor, EL_ADDFN, L"insert-line-end", L"Start another line", insert_line_end);
  for (const auto& [keys, action] : {std::pair{L"\\e[200~", L"insert-paste"},
                                     {L"\\e\\r", L"insert-line-end"},
                                     {L"\\e\\n", L"insert-line-end"},
                                     {L"\\e[3~", L"ed-delete-next-char"},
                                     {L"\\e[1;5C", L"em-next-word"},
                                     {L"\\e[1;5D", L"ed-prev-word"},
                                     {L"^W", L"ed-delete-prev-word"},
                                     {L"^R", L"em-inc-search-prev"}}) {
    el_wset(editor, EL_BIND, keys, action, nullptr);
  }
  if (completer) {
    session_->client.completer = std::move(completer);
    el_wset(editor, EL_ADDFN, L"complete", L"Complete the line", complete);
    el_wset(editor, EL_BIND, L"^I", L"complete", nullptr);
  }
  el_source(editor, nullptr);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read_line(const wchar_t* prompt) {
  EditLine* editor = session_->editor.get();
  session_->client.prompt = prompt;
  // Raw mode comes before the prompt, or what is typed in between would be echoed twice.
  el_wset(editor, EL_PREP_TERM, 1);
  el_resize(editor);
  session_->mark_pastes(true);
  int count = 0;
  const wchar_t* typed = el_wgets(editor, &count);
  session_->mark_pastes(false);
  if (typed == nullptr || count <= 0) {
    session_->write("\n");
    return std::nullopt;
  }
  std::wstring line(typed);
  if (line.ends_with(L'\n')) line.pop_back();
  HistEventW event;
  if (!line.empty()) history_w(session_->history.get(), &event, H_ENTER, line.c_str());
  std::string text;
  for (const wchar_t code : line) append_utf8(text, code);
  return text;
}

std::optional<std::string> LineEditor::read_message() {
  std::string message;
  for (const wchar_t* prompt = L">>> ";; prompt = L"... ") {
    const std::optional<std::string> line = read_line(prompt);
    if (!line) {
      const bool abandoned = interruption().cancelled() || !message.empty();
      return abandoned ? std::optional<std::string>("") : std::nullopt;
    }
    message += *line;
    if (!is_open_block(message)) {
      if (!message.ends_with('\\')) return without_fences(message);
      message.pop_back();
    }
    message += '\n';
  }
}

}  // namespace minnow::cli
