#include "cli/chat/own_editor/keys.h"

#include <array>
#include <cerrno>
#include <string_view>
#include <utility>

#include "base/ascii.h"
#include "base/os/terminal.h"
#include "base/utf8.h"
#include "cli/interrupt.h"

namespace minnow::cli {
namespace {

constexpr int kEscapePatienceMs = 100;
constexpr std::string_view kPasteStart = "\033[200~";
constexpr std::string_view kPasteEnd = "\033[201~";

constexpr auto kBindings = std::to_array<std::pair<std::string_view, Action>>({
    {" \r \n ", Action::kEnter},
    {" \t ", Action::kTab},
    {" \x03 ", Action::kInterrupt},
    {" \x04 ", Action::kDeleteOrEnd},
    {" \x02 \033[D \033OD ", Action::kLeft},
    {" \x06 \033[C \033OC ", Action::kRight},
    {" \033b \033[1;5D \033[1;3D ", Action::kWordLeft},
    {" \033f \033[1;5C \033[1;3C ", Action::kWordRight},
    {" \x01 \033[H \033OH \033[1~ ", Action::kHome},
    {" \x05 \033[F \033OF \033[4~ ", Action::kEnd},
    {" \x10 \033[A \033OA ", Action::kOlder},
    {" \x0E \033[B \033OB ", Action::kNewer},
    {" \x08 \x7F ", Action::kBackspace},
    {" \033[3~ ", Action::kDelete},
    {" \x17 \033\x7F ", Action::kDeleteWord},
    {" \x15 ", Action::kDeleteToStart},
    {" \x0B ", Action::kDeleteToEnd},
});

/// One byte at a time, so that what follows the line stays for the next reader. False if the input
/// has ended or was interrupted.
bool add_byte(std::string& bytes) {
  for (char byte = 0; !interruption().cancelled();) {
    const int64_t count = os::read_input({&byte, 1});
    if (count > 0) bytes += byte;
    if (count >= 0 || errno != EINTR) return count > 0;
  }
  return false;
}

bool is_whole_key(std::string_view bytes) {
  if (bytes[0] != '\033') return first_char(bytes).status != Utf8Char::Status::kTruncated;
  if (bytes.size() == 1) return !os::wait_for_input(kEscapePatienceMs);
  if (bytes[1] != '[' && bytes[1] != 'O') return true;
  return bytes.size() > 2 && (bytes.back() < ' ' || bytes.back() > '?');
}

/// The line ends of a paste do not send the message.
std::string read_paste() {
  std::string bytes;
  while (!bytes.ends_with(kPasteEnd)) {
    if (!add_byte(bytes)) return {};
  }
  std::string text;
  for (size_t i = 0; i + kPasteEnd.size() < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return repair_utf8(text);
}

}  // namespace

Key read_key() {
  std::string bytes;
  do {
    if (!add_byte(bytes)) return {Action::kEndOfInput};
  } while (!is_whole_key(bytes));
  if (bytes == kPasteStart) return {Action::kInsert, read_paste()};
  if (bytes == "\033\r" || bytes == "\033\n") return {Action::kInsert, "\n"};
  if (static_cast<uint8_t>(bytes[0]) >= ' ' && bytes[0] != '\x7F') {
    return {Action::kInsert, repair_utf8(bytes)};
  }
  for (const auto& [keys, action] : kBindings) {
    if (is_among(bytes, keys)) return {action};
  }
  return {};
}

}  // namespace minnow::cli
