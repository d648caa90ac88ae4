#include "cli/shortcut_flags.h"

#include <algorithm>

#include "base/ascii.h"
#include "cli/command.h"
#include "engine/few_steps.h"

namespace minnow::cli {

void declare_adapters(Options& options, engine::Shortcuts& shortcuts) {
  shortcuts.spelling = engine::Spelling::kFlags;
  options
      .custom("--fast", "[N]", "A published adapter for 2, 4, 5, 6, 7 or 8 steps (default: 4)",
              [&shortcuts](const std::string& word) {
                shortcuts.fast = parse_number(word, 1, diffusion::kMaxSteps);
                check_usage([&] { std::ignore = engine::few_step_adapter(*shortcuts.fast); });
              })
      .implied_number = engine::kDefaultFastSteps;
  options
      .custom(
          "--lora", "FILE[:X]", "An adapter's file or hub name, and its strength; repeatable",
          [&shortcuts](const std::string& word) {
            if (!shortcuts.adapters) shortcuts.adapters.emplace();
            check_usage([&] { shortcuts.adapters->push_back(engine::AdapterChoice::parse(word)); });
          })
      .repeats = true;
}

void declare_step_shortcuts(Options& options, engine::Shortcuts& shortcuts) {
  options.custom("--sigmas", "1,0.5", "The noise levels as they are, one for each step",
                 [&shortcuts](std::string_view list) {
                   std::vector<float> levels;
                   for (size_t at = 0; at <= list.size();) {
                     const size_t end = std::min(list.find(',', at), list.size());
                     levels.push_back(parse_number(trimmed(list.substr(at, end - at)), 0.0F, 1.0F));
                     at = end + 1;
                   }
                   shortcuts.set_sigmas(std::move(levels));
                 });
  options.number("--step-cache", shortcuts.step_cache,
                 "Skip steps that change by less than this; try 0.08");
}

}  // namespace minnow::cli
