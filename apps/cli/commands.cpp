#include <array>

#include "cli/command.h"

namespace minnow::cli {

std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_show_command();
std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_tokenize_command();

std::span<const CommandEntry> commands() {
  static constexpr auto kCommands = std::to_array<CommandEntry>({
      {"run", "Answer a prompt, or chat", make_run_command, true},
      {"show", "Describe a model and the settings in force", make_show_command, true},
      {"bench", "Measure the speed of prefill and decoding", make_bench_command, true},
      {"tokenize", "Print the token ids of a text", make_tokenize_command, false},
  });
  return kCommands;
}

}  // namespace minnow::cli
