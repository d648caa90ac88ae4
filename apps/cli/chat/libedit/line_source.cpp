#include "cli/chat/line_source.h"

#include <histedit.h>

#include <cstdio>
#include <new>
#include <string_view>

#include "base/environment.h"
#include "base/os/terminal.h"
#include "base/utf8.h"

namespace minnow::cli {
namespace {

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
  std::wstring prompt;
  LineEditor::Completer completer;
  std::FILE* screen = nullptr;
};

const Client& client_of(EditLine* editor) {
  void* client = nullptr;
  el_wget(editor, EL_CLIENTDATA, &client);
  return *static_cast<const Client*>(client);
}

const wchar_t* current_prompt(EditLine* editor) { return client_of(editor).prompt.c_str(); }

unsigned char complete(EditLine* editor, wint_t /*key*/) {
  const Client& client = client_of(editor);
  const LineInfo* line = el_line(editor);
  const std::string typed(line->buffer, line->cursor);
  const Completion completion = complete_line(client.completer, typed);
  if (!completion.addition.empty()) {
    el_insertstr(editor, completion.addition.c_str());
    return CC_REFRESH;
  }
  if (completion.listing.empty()) return CC_REFRESH_BEEP;
  std::fputs(("\n" + completion.listing + "\n").c_str(), client.screen);
  return CC_REDISPLAY;
}

struct Libedit final : LineSource {
  explicit Libedit(LineEditor::Completer completer);
  std::optional<std::string> read_line(std::string_view prompt) override;

  std::FILE* screen = os::is_terminal(os::Stream::kOutput) ? stdout : stderr;
  std::unique_ptr<HistoryW, decltype(&history_wend)> history{history_winit(), history_wend};
  std::unique_ptr<EditLine, decltype(&el_end)> session{el_init("minnow", stdin, screen, stderr),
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

Libedit::Libedit(LineEditor::Completer completer) {
  EditLine* editor = session.get();
  if (editor == nullptr || !history) throw std::bad_alloc();
  el_wset(editor, EL_CLIENTDATA, &client);
  HistEventW event;
  history_w(history.get(), &event, H_SETSIZE, kHistorySize);
  history_w(history.get(), &event, H_SETUNIQUE, 1);
  el_wset(editor, EL_HIST, history_w, history.get());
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
    client.completer = std::move(completer);
    el_wset(editor, EL_ADDFN, L"complete", L"Complete the line", complete);
    el_wset(editor, EL_BIND, L"^I", L"complete", nullptr);
  }
  el_source(editor, nullptr);
}

std::optional<std::string> Libedit::read_line(std::string_view prompt) {
  EditLine* editor = session.get();
  client.prompt.assign(prompt.begin(), prompt.end());
  // Raw mode comes before the prompt, or what is typed in between would be echoed twice.
  el_wset(editor, EL_PREP_TERM, 1);
  el_resize(editor);
  mark_pastes(true);
  int count = 0;
  const wchar_t* typed = el_wgets(editor, &count);
  mark_pastes(false);
  if (typed == nullptr || count <= 0) {
    write("\n");
    return std::nullopt;
  }
  std::wstring line(typed);
  if (line.ends_with(L'\n')) line.pop_back();
  HistEventW event;
  if (!line.empty()) history_w(history.get(), &event, H_ENTER, line.c_str());
  std::string text;
  for (const wchar_t code : line) append_utf8(text, code);
  return text;
}

}  // namespace

std::unique_ptr<LineSource> open_line_source(LineEditor::Completer completer) {
  os::use_utf8_locale();  // libedit drops what the locale cannot decode.
  return std::make_unique<Libedit>(std::move(completer));
}

}  // namespace minnow::cli
