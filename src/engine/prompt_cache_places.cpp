#include "engine/prompt_cache_places.h"

#include <system_error>

#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"
#include "llm/disk/state_folder.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

fs::path prompt_cache_notes() { return minnow_home() / "prompt-caches"; }

PromptCachePlace read_place(const fs::path& note) {
  PromptCachePlace place{.folder = read_file(note), .note = note};
  // Opening a folder that is not there would make it.
  if (!is_present(place.folder / "minnow-states")) return place;
  const llm::StateFolder states(place.folder, 0);
  for (const llm::StateName& name : states.list()) place.states.push_back(states.path_of(name));
  return place;
}

}  // namespace

void note_prompt_cache(const fs::path& folder) {
  std::error_code error;
  const fs::path whole = fs::weakly_canonical(fs::absolute(folder, error), error);
  const std::string path = (whole / "").parent_path().string();
  const fs::path note = prompt_cache_notes() / fmt::format("{:016x}", hash_text(path));
  if (error || minnow_home().empty() || is_present(note)) return;
  try {
    make_folders(note.parent_path());
    write_file(note, path, FileAccess::kOwnerOnly);
  } catch (const Error&) {
    return;  // The cache works without it.
  }
}

std::vector<PromptCachePlace> prompt_cache_places() {
  std::vector<PromptCachePlace> places;
  if (minnow_home().empty()) return places;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(prompt_cache_notes(), ignored)) {
    try {
      PromptCachePlace place = read_place(entry.path());
      if (!place.states.empty()) places.push_back(std::move(place));
    } catch (const Error&) {
      continue;  // It is no longer this user's to read.
    }
  }
  return places;
}

}  // namespace minnow::engine
