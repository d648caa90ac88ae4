#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The standard streams and the signals of a command. The library uses none of this. Bytes pass
// unchanged, and a terminal's are UTF-8. A call that fails leaves the cause in errno.

namespace minnow::os {

enum class Stream : uint8_t { kInput, kOutput, kError };

/// Call first in main(). It readies the streams, and returns the arguments after the program's
/// name, in UTF-8. A closed pipe or a file-size limit becomes a failed write, and not the end.
[[nodiscard]] std::vector<std::string> start_command(int argc, char** argv);

[[nodiscard]] bool is_terminal(Stream stream);
/// Whether it is a terminal that acts on escape sequences.
[[nodiscard]] bool takes_escapes(Stream stream);
[[nodiscard]] std::optional<int> terminal_columns(Stream stream);

/// Writes it all. If the reader has gone, errno is EPIPE.
bool write_stream(Stream stream, std::string_view bytes);

/// False if there is still nothing to read after that long.
[[nodiscard]] bool wait_for_input(int milliseconds);

/// The count of bytes, 0 at the end, or -1. Ctrl-C ends the wait, with EINTR.
[[nodiscard]] int64_t read_input(std::span<char> into);

/// What a user types to end the input, and the name of the device that gives none.
[[nodiscard]] std::string_view end_of_input_keys();
[[nodiscard]] std::string_view null_device();

/// While it lives, read_input() gives each key of the terminal at once and with no echo, as the
/// bytes that xterm sends. Ctrl-C is then a key too.
class RawKeys {
 public:
  RawKeys();
  ~RawKeys();
  RawKeys(const RawKeys&) = delete;
  RawKeys& operator=(const RawKeys&) = delete;

 private:
  struct Saved;
  std::unique_ptr<Saved> saved_;
};

/// Makes the C library's wide-character functions take bytes for UTF-8, if it can.
void use_utf8_locale();

/// `handler` is called for Ctrl-C, or for the system's request to end. It may do only what a signal
/// handler may, and on any thread.
void on_interrupt(void (*handler)());
void on_termination(void (*handler)());

/// Runs no destructors. A handler may call it.
[[noreturn]] void exit_at_once(int code);

}  // namespace minnow::os
