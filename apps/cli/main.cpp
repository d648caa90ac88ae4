
#include <new>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/os/terminal.h"
#include "cli/command.h"
#include "cli/format.h"
#include "cli/interrupt.h"
#include "engine/model_names.h"

namespace minnow::cli {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitUsage = 2;

std::string overview() {
  Table rows;
  for (const CommandEntry& entry : commands()) rows.push_back({entry.name, entry.summary});
  return "Minnow runs MNN bundles, GGUF files and checkpoints on your own device.\n\n"
         "Usage: minnow COMMAND [OPTIONS]\n\nCommands:\n" +
         format_table(rows, 2) +
         "\nExample:\n  minnow run HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"\n\n"
         "`minnow COMMAND --help` lists a command's options; `minnow --version` gives the "
         "version.\n";
}

const CommandEntry* find_command(std::string_view name) {
  for (const CommandEntry& entry : commands()) {
    if (name == entry.name) return &entry;
  }
  return nullptr;
}

void run_command(const CommandEntry& entry, std::span<const std::string> arguments,
                 Console& console) {
  const std::unique_ptr<Command> command = entry.make();
  SharedFlags shared;
  Options options;
  command->declare(options, shared);
  shared.declare(options, entry.runs);
  if (const auto help = options.parse(entry.name, entry.summary, arguments)) {
    return console.print(*help);
  }
  check_usage([&] { engine::validate(shared.settings); });
  console.set_quiet(shared.quiet);
  shared.on_notice = [&](std::string_view notice) { console.note(notice); };
  try {
    command->run(shared, console);
  } catch (const Error& error) {
    throw engine::with_typed_names(error, arguments);
  }
}

void dispatch(std::vector<std::string> words, Console& console) {
  if (words.empty()) throw UsageError("no command given\n\n" + overview());
  if (words[0] == "--version") return console.print(fmt::format("minnow {}\n", version()));
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    if (words.size() == 1) return console.print(overview());
    words = {words[1], "--help"};
  }
  const CommandEntry* entry = find_command(words[0]);
  if (entry == nullptr) {
    throw UsageError(fmt::format("\"{}\" is not a command\n\n{}", words[0], overview()));
  }
  try {
    run_command(*entry, std::span(words).subspan(1), console);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}\nSee `minnow {} --help`.", error.what(), entry->name));
  }
}

int exit_code_of(std::vector<std::string> words, Console& console) {
  try {
    dispatch(std::move(words), console);
    return 0;
  } catch (const UsageError& error) {
    console.error(trimmed(error.what()));
    return kExitUsage;
  } catch (const OutputClosed&) {
    return kExitFailed;
  } catch (const std::bad_alloc&) {
    console.error("out of memory");
  } catch (const std::exception& error) {
    if (!interruption().cancelled()) console.error(error.what());
  }
  return kExitFailed;
}

}  // namespace
}  // namespace minnow::cli

int main(int argc, char** argv) {
  using namespace minnow::cli;
  std::vector<std::string> words = minnow::os::start_command(argc, argv);
  install_signal_handlers();
  Console console;
  const int code = exit_code_of(std::move(words), console);
  return interruption().cancelled() ? kExitInterrupted : code;
}
