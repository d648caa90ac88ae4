#include <array>

#include "cli/command.h"

namespace minnow::cli {

std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_image_command();
std::unique_ptr<Command> make_serve_command();
std::unique_ptr<Command> make_pull_command();
std::unique_ptr<Command> make_list_command();
std::unique_ptr<Command> make_remove_command();
std::unique_ptr<Command> make_convert_command();
std::unique_ptr<Command> make_eval_command();
std::unique_ptr<Command> make_show_command();
std::unique_ptr<Command> make_tune_command();
std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_devices_command();
std::unique_ptr<Command> make_tokenize_command();

std::span<const CommandEntry> commands() {
  static constexpr auto kCommands = std::to_array<CommandEntry>({
      {"run", "Answer a prompt, or chat", make_run_command, true},
      {"image", "Make a picture from a text", make_image_command, true},
      {"serve", "Offer models over HTTP, with a web page", make_serve_command, true},
      {"pull", "Download a model, or bring it up to date", make_pull_command, false},
      {"list", "List the downloaded models", make_list_command, false},
      {"rm", "Delete a downloaded model", make_remove_command, false},
      {"convert", "Make a bundle from a Hugging Face checkpoint", make_convert_command, false},
      {"eval", "Measure how well a model predicts a text", make_eval_command, true},
      {"show", "Describe a model and the settings in force", make_show_command, true},
      {"tune", "Measure settings on this device and save the best", make_tune_command, true},
      {"bench", "Measure the speed of prefill and decoding", make_bench_command, true},
      {"devices", "List the processors that can run models", make_devices_command, false},
      {"tokenize", "Print the token ids of a text", make_tokenize_command, false},
  });
  return kCommands;
}

}  // namespace minnow::cli
