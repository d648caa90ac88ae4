#include "base/os/terminal.h"

#include "base/os/windows/win32.h"
// This needs the header above.
#include <shellapi.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <clocale>
#include <cstdlib>

#include "base/environment.h"
#include "base/utf8.h"

namespace minnow::os {
namespace {

constexpr size_t kConsoleChunk = 8192;

constinit std::atomic<void (*)()> interrupt_handler{nullptr};
constinit std::atomic<void (*)()> termination_handler{nullptr};
constinit std::atomic<int> interrupts{0};

/// The modes that the consoles had at the start. The shell goes on using them.
std::array<std::optional<DWORD>, 3> first_modes;

/// What has been read from the console and not yet taken. Only one thread reads.
struct Typed {
  bool is_raw = false;
  std::wstring half;  // The first of a pair of surrogates.
  std::string bytes;

  void add(std::wstring_view text) {
    std::wstring whole = std::exchange(half, {}).append(text);
    if (!whole.empty() && IS_HIGH_SURROGATE(whole.back())) {
      half = whole.back();
      whole.pop_back();
    }
    bytes += narrow(whole);
  }
} typed;

HANDLE handle_of(Stream stream) {
  constexpr std::array kNumbers{STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
  return GetStdHandle(kNumbers[static_cast<size_t>(stream)]);
}

std::optional<DWORD> console_mode(Stream stream) {
  DWORD mode = 0;
  if (!GetConsoleMode(handle_of(stream), &mode)) return std::nullopt;
  return mode;
}

void restore_modes() {
  for (const Stream stream : {Stream::kInput, Stream::kOutput, Stream::kError}) {
    const std::optional<DWORD> mode = first_modes[static_cast<size_t>(stream)];
    if (mode) SetConsoleMode(handle_of(stream), *mode);
  }
}

// It runs on a thread of its own, and after any event but a key the process ends when it returns.
BOOL WINAPI on_console_event(DWORD event) {
  const bool is_key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
  const auto handler = (is_key ? interrupt_handler : termination_handler).load();
  if (handler == nullptr) return FALSE;
  handler();
  if (!is_key) Sleep(INFINITE);
  ++interrupts;
  CancelIoEx(handle_of(Stream::kInput), nullptr);
  return TRUE;
}

void listen_to_console() {
  [[maybe_unused]] static const BOOL kListens = SetConsoleCtrlHandler(on_console_event, TRUE);
}

/// A console that does not give xterm's bytes itself names these keys by number.
std::wstring_view sequence_of(const KEY_EVENT_RECORD& key) {
  const bool control = (key.dwControlKeyState & (LEFT_CTRL_PRESSED | RIGHT_CTRL_PRESSED)) != 0;
  switch (key.wVirtualKeyCode) {
    case VK_UP: return L"\033[A";
    case VK_DOWN: return L"\033[B";
    case VK_RIGHT: return control ? L"\033[1;5C" : L"\033[C";
    case VK_LEFT: return control ? L"\033[1;5D" : L"\033[D";
    case VK_HOME: return L"\033[H";
    case VK_END: return L"\033[F";
    case VK_DELETE: return L"\033[3~";
    case VK_RETURN: return (key.dwControlKeyState & LEFT_ALT_PRESSED) != 0 ? L"\033\r" : L"";
    default: return {};
  }
}

bool read_key() {
  constexpr DWORD kPollMs = 50;
  HANDLE input = handle_of(Stream::kInput);
  for (const int before = interrupts; WaitForSingleObject(input, kPollMs) == WAIT_TIMEOUT;) {
    if (interrupts == before) continue;
    errno = EINTR;
    return false;
  }
  INPUT_RECORD record{};
  DWORD count = 0;
  if (!ReadConsoleInputW(input, &record, 1, &count)) return fail_with_last_error();
  if (count == 0 || record.EventType != KEY_EVENT) return true;
  const KEY_EVENT_RECORD& key = record.Event.KeyEvent;
  // A character that has no key, or is typed by its number, comes as Alt is let go.
  if (!key.bKeyDown && key.wVirtualKeyCode != VK_MENU) return true;
  std::wstring_view text = sequence_of(key);
  if (text.empty() && key.uChar.UnicodeChar != 0) text = {&key.uChar.UnicodeChar, 1};
  for (int time = 0; time < std::max<int>(key.wRepeatCount, 1); ++time) typed.add(text);
  return true;
}

/// By the console's own editing. It adds nothing at the end of the input.
bool read_console_line() {
  constexpr wchar_t kCtrlZ = 0x1A;
  std::wstring line(kConsoleChunk, L'\0');
  DWORD count = 0;
  SetLastError(ERROR_SUCCESS);
  if (!ReadConsoleW(handle_of(Stream::kInput), line.data(), line.size(), &count, nullptr) ||
      GetLastError() == ERROR_OPERATION_ABORTED) {
    return fail_with_last_error();
  }
  line.resize(count);
  std::erase(line, L'\r');
  if (!line.starts_with(kCtrlZ)) typed.add(line);
  return true;
}

}  // namespace

std::vector<std::string> start_command(int /*argc*/, char** /*argv*/) {
  for (const Stream stream : {Stream::kInput, Stream::kOutput, Stream::kError}) {
    first_modes[static_cast<size_t>(stream)] = console_mode(stream);
  }
  std::atexit(restore_modes);
  for (const Stream stream : {Stream::kOutput, Stream::kError}) {
    if (const std::optional<DWORD> mode = console_mode(stream)) {
      SetConsoleMode(handle_of(stream),
                     *mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
  }
  // Those of main() are in a code page, which may lack their characters.
  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) arguments.push_back(narrow(words[i]));
  LocalFree(static_cast<void*>(words));
  return arguments;
}

bool is_terminal(Stream stream) { return console_mode(stream).has_value(); }

bool takes_escapes(Stream stream) {
  return (console_mode(stream).value_or(0) & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0 &&
         environment("TERM") != "dumb";
}

std::optional<int> terminal_columns(Stream stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!GetConsoleScreenBufferInfo(handle_of(stream), &screen)) return std::nullopt;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

bool write_stream(Stream stream, std::string_view bytes) {
  const bool is_console = is_terminal(stream);
  while (!bytes.empty()) {
    size_t size = std::min(bytes.size(), is_console ? kConsoleChunk : size_t{1} << 20);
    DWORD count = 0;
    if (is_console) {
      while (size > 1 && size < bytes.size() && continues_character(bytes[size])) --size;
      const std::wstring text = widen(bytes.substr(0, size));
      if (!WriteConsoleW(handle_of(stream), text.data(), text.size(), &count, nullptr)) {
        return fail_with_last_error();
      }
    } else if (!WriteFile(handle_of(stream), bytes.data(), size, &count, nullptr)) {
      return fail_with_last_error();
    }
    bytes.remove_prefix(is_console ? size : count);
  }
  return true;
}

// A pipe cannot be waited for.
bool wait_for_input(int milliseconds) {
  HANDLE input = handle_of(Stream::kInput);
  if (is_terminal(Stream::kInput)) {
    return !typed.bytes.empty() || WaitForSingleObject(input, milliseconds) != WAIT_TIMEOUT;
  }
  const int before = interrupts;
  for (const ULONGLONG end = GetTickCount64() + milliseconds; GetTickCount64() < end; Sleep(5)) {
    DWORD ready = 0;
    if (!PeekNamedPipe(input, nullptr, 0, nullptr, &ready, nullptr) || ready > 0) return true;
    if (interrupts != before) return true;
  }
  return false;
}

int64_t read_input(std::span<char> into) {
  if (!is_terminal(Stream::kInput)) {
    DWORD count = 0;
    if (ReadFile(handle_of(Stream::kInput), into.data(), into.size(), &count, nullptr))
      return count;
    fail_with_last_error();
    return errno == EPIPE || errno == EBADF ? 0 : -1;
  }
  while (typed.is_raw && typed.bytes.empty()) {
    if (!read_key()) return -1;
  }
  if (typed.bytes.empty() && !read_console_line()) return -1;
  const size_t count = typed.bytes.copy(into.data(), into.size());
  typed.bytes.erase(0, count);
  return static_cast<int64_t>(count);
}

std::string_view end_of_input_keys() { return "Ctrl-Z and Enter"; }

std::string_view null_device() { return "NUL"; }

struct RawKeys::Saved {
  DWORD mode = 0;
};

RawKeys::RawKeys() {
  const std::optional<DWORD> mode = console_mode(Stream::kInput);
  if (!mode) return;
  saved_ = std::make_unique<Saved>(*mode);
  const DWORD raw = *mode & ~(ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT);
  // Only xterm's bytes mark a paste.
  if (!SetConsoleMode(handle_of(Stream::kInput), raw | ENABLE_VIRTUAL_TERMINAL_INPUT)) {
    SetConsoleMode(handle_of(Stream::kInput), raw);
  }
  typed.is_raw = true;
}

RawKeys::~RawKeys() {
  if (saved_) SetConsoleMode(handle_of(Stream::kInput), saved_->mode);
  typed.is_raw = false;
}

void use_utf8_locale() { std::setlocale(LC_CTYPE, ".UTF-8"); }

void on_interrupt(void (*handler)()) {
  interrupt_handler = handler;
  listen_to_console();
}

void on_termination(void (*handler)()) {
  termination_handler = handler;
  listen_to_console();
}

void exit_at_once(int code) {
  restore_modes();
  TerminateProcess(GetCurrentProcess(), code);
  std::_Exit(code);
}

}  // namespace minnow::os
