#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "cli/console.h"
#include "cli/options.h"
#include "engine/models.h"

// To add a command, derive from Command in a file of commands/, and list it in commands.cpp.

namespace minnow::cli {

/// What a command runs, which decides the engine flags that it takes.
enum class Runs : uint8_t { kNoModel, kImageModel, kChatModel, kManyModels };

/// The flags that commands share.
struct SharedFlags {
  llm::Overrides settings;
  bool offline = false;
  bool json = false;
  bool quiet = false;
  engine::Notice on_notice;

  /// Those that would have no effect on what the command `runs` are refused by name.
  void declare(Options& options, Runs runs);

  /// Throws UsageError if a flag was given that only a chat model has a use for.
  void refuse_chat_flags() const;

  [[nodiscard]] engine::ModelRequest request(std::string model) const {
    return {
        .model = std::move(model), .flags = settings, .offline = offline, .on_notice = on_notice};
  }
};

class Command {
 public:
  virtual ~Command() = default;

  /// Declares the command's own options. They may be bound to `shared` too.
  virtual void declare(Options& options, SharedFlags& shared) = 0;

  /// Fails by throwing: UsageError gives exit code 2, anything else 1.
  virtual void run(const SharedFlags& shared, Console& console) = 0;
};

/// Declares the positional argument MODEL.
void declare_model(Options& options, std::string& model);

/// Declares --draft and --draft-depth.
void declare_drafting(Options& options, llm::Overrides& settings);

/// Declares --prompt-cache and --prompt-cache-mb.
void declare_prompt_cache(Options& options, llm::Overrides& settings);

/// Runs a check of values that came from flags, so that the Error it throws is a UsageError.
void check_usage(const std::function<void()>& check);

/// For `peak_rss_mb`: in millions of bytes.
[[nodiscard]] double peak_resident_mb();

struct CommandEntry {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
  Runs runs;
};

[[nodiscard]] std::span<const CommandEntry> commands();

}  // namespace minnow::cli
