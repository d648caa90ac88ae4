#pragma once

#include <cstdint>
#include <string>

namespace minnow::cli {

enum class Action : uint8_t {
  kNone,
  kInsert,
  kEnter,
  kTab,
  kInterrupt,
  kEndOfInput,
  kDeleteOrEnd,  // Ctrl-D, which ends the input if the line is empty.
  kLeft,
  kRight,
  kWordLeft,
  kWordRight,
  kHome,
  kEnd,
  kOlder,
  kNewer,
  kBackspace,
  kDelete,
  kDeleteWord,
  kDeleteToStart,
  kDeleteToEnd,
};

struct Key {
  Action action = Action::kNone;
  std::string text;  // To insert: a character, or a whole paste. It is valid UTF-8.
};

/// Waits for the next key on standard input, which is under os::RawKeys.
[[nodiscard]] Key read_key();

}  // namespace minnow::cli
