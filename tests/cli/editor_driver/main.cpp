// Reads messages from the terminal, and prints the bytes of each in hexadecimal.

#include <fmt/ranges.h>

#include <vector>

#include "base/os/terminal.h"
#include "cli/chat/line_editor.h"
#include "cli/interrupt.h"

int main() {
  using namespace minnow;
  cli::LineEditor editor([](std::string_view /*typed*/) {
    return std::vector<std::string>{"/save", "/set top-k", "/set top-p"};
  });
  while (const std::optional<std::string> message = editor.read_message()) {
    const std::vector<uint8_t> bytes(message->begin(), message->end());
    const char* kind = cli::interruption().cancelled() ? "interrupted" : "message";
    os::write_stream(os::Stream::kOutput, fmt::format("{}={:02x};\n", kind, fmt::join(bytes, "")));
    cli::interruption().reset();
  }
}
