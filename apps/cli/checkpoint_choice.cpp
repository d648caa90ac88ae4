#include "cli/checkpoint_choice.h"

#include "base/ascii.h"
#include "cli/chat/line_editor.h"
#include "cli/format.h"
#include "engine/downloads.h"
#include "engine/store/spare_weights.h"

namespace minnow::cli {
namespace {

constexpr int64_t kWorthAskingBytes = 1'000'000'000;

bool agrees_to_drop(const std::string& name, int64_t bytes, Console& console) {
  console.aside(
      fmt::format("Once {} is converted, Minnow can run it without its checkpoint ({}).\n"
                  "Other programs that share the cache would have to download that again.\n"
                  "Let the checkpoint go? [y]es or [N]o\n",
                  name, format_bytes(bytes)));
  const std::string answer = LineEditor().read_message().value_or("");
  check_cancel(console.monitor().cancel);
  return is_among(lower_case(trimmed(answer)), " y yes ");
}

}  // namespace

int64_t drop_checkpoint(const engine::ModelRequest& request, Console& console) {
  const int64_t bytes = engine::drop_checkpoint(request, console.monitor());
  console.note(fmt::format("Let the checkpoint of {} go ({}); its conversion runs by that name.",
                           request.model, format_bytes(bytes)));
  return bytes;
}

void CheckpointChoice::declare(Options& options, const std::string& words) {
  options.choice("--checkpoint", words, "What to do with a downloaded one, once it is converted",
                 [this](const std::string& word) { word_ = word; });
}

void CheckpointChoice::apply_flag(const engine::ModelRequest& request, Console& console) const {
  if (word_ != "drop" || !engine::has_checkpoint(request.model)) return;
  try {
    drop_checkpoint(request, console);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    console.warn(error.what());
  }
}

void CheckpointChoice::settle(const engine::ModelRequest& request, Console& console) const {
  if (word_ == "keep" || !engine::names_download(request.model)) return;
  const bool is_first_use = engine::awaits_conversion(request, console.monitor());
  if (word_ == "drop") return apply_flag(request, console);
  if (!is_first_use && word_ != "ask") return;
  const int64_t bytes = engine::spare_checkpoint_bytes(request.model);
  if (bytes == 0) return;
  const bool may_ask = Console::input_is_terminal() && console.output_is_terminal() &&
                       !console.is_quiet() && (word_ == "ask" || bytes >= kWorthAskingBytes);
  if (may_ask && agrees_to_drop(request.model, bytes, console)) {
    drop_checkpoint(request, console);
  } else {
    console.note(fmt::format("The checkpoint ({}) stays; `minnow rm {} --checkpoint` lets it go.",
                             format_bytes(bytes), request.model));
  }
}

}  // namespace minnow::cli
