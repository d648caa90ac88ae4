#include <array>

#include "cli/command.h"

namespace minnow::cli {

std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_image_command();
std::unique_ptr<Command> make_embed_command();
std::unique_ptr<Command> make_rerank_command();
std::unique_ptr<Command> make_serve_command();
std::unique_ptr<Command> make_ps_command();
std::unique_ptr<Command> make_search_command();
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
      {"run", "Answer a prompt, or chat", make_run_command, Runs::kChatModel},
      {"image", "Make a picture from a text", make_image_command, Runs::kImageModel},
      {"embed", "Turn texts into vectors", make_embed_command, Runs::kChatModel},
      {"rerank", "Order documents by how well they answer a query", make_rerank_command,
       Runs::kChatModel},
      {"serve", "Offer models over HTTP, with a web page", make_serve_command, Runs::kManyModels},
      {"ps", "List the models that running servers have loaded", make_ps_command, Runs::kNoModel},
      {"search", "Find a model that suits a job and this machine", make_search_command,
       Runs::kNoModel},
      {"pull", "Download a model, or bring it up to date", make_pull_command, Runs::kNoModel},
      {"list", "List the models and all else that is stored", make_list_command, Runs::kNoModel},
      {"rm", "Delete a model, or something else that is stored", make_remove_command,
       Runs::kNoModel},
      {"convert", "Make a bundle from a Hugging Face checkpoint", make_convert_command,
       Runs::kNoModel},
      {"eval", "Measure how well a model predicts a text", make_eval_command, Runs::kChatModel},
      {"show", "Describe a model and the settings in force", make_show_command, Runs::kChatModel},
      {"tune", "Measure settings on this device and save the best", make_tune_command,
       Runs::kChatModel},
      {"bench", "Measure the speed of prefill and decoding", make_bench_command, Runs::kChatModel},
      {"devices", "List the processors that can run models", make_devices_command, Runs::kNoModel},
      {"tokenize", "Print the token ids of a text", make_tokenize_command, Runs::kNoModel},
  });
  return kCommands;
}

}  // namespace minnow::cli
