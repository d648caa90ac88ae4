#pragma once

#include <filesystem>
#include <vector>

// A prompt cache lies wherever the user says, so each is noted under minnow_home(), to be listed.

namespace minnow::engine {

/// `folder` is what --prompt-cache gave. It does nothing if the note cannot be written.
void note_prompt_cache(const std::filesystem::path& folder);

struct PromptCachePlace {
  std::filesystem::path folder;
  std::filesystem::path note;
  std::vector<std::filesystem::path> states;  // No other file there is Minnow's.
};

/// Those that have been noted, and hold states.
[[nodiscard]] std::vector<PromptCachePlace> prompt_cache_places();

}  // namespace minnow::engine
