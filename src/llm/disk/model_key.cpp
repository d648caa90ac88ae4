#include "llm/disk/model_key.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>

#include "base/content_hash.h"
#include "base/cpu_features.h"
#include "base/files.h"

namespace minnow::llm {
namespace {

// Any other setting is part of the key, so one that is added later cannot be forgotten.
constexpr auto kSettingsWithNoEffectOnStates =
    std::to_array<std::string_view>({"threads", "decode_threads", "chunk", "context", "draft",
                                     "draft_depth", "max_tokens", "thinking"});

// A smaller file is hashed each time.
constexpr int64_t kLeastBytesWithDigest = 4 << 20;

StateKey key_of_number(uint64_t number) {
  return finish_key(ContentHasher().add(std::as_bytes(std::span(&number, 1))));
}

// A model's files are trusted and large, so they get the fast hash.
StateKey hash_contents(const std::shared_ptr<const MappedFile>& file, const CancelToken* cancel) {
  const uint64_t hash = hash_content(Bytes(file), 0, cancel);
  const std::optional<FileStamp> stamp = file->stamp_now();
  if (!stamp || stamp->modified != file->stamp().modified) throw file->changed();
  return key_of_number(hash);
}

StateKey digest_of(const std::shared_ptr<const MappedFile>& file, const StateFolder& folder,
                   const StateListing& listing, const CancelToken* cancel) {
  if (file->size() < kLeastBytesWithDigest) return hash_contents(file, cancel);
  StateName name{StateName::Kind::kDigest, key_of_number(file->identity())};
  if (const auto known = names_from(listing, name.kind, name.from); !known.empty()) {
    name = known.front();
  } else {
    name.to = hash_contents(file, cancel);
    write_file(folder.path_of(name), "", FileAccess::kOwnerOnly);
  }
  folder.touch(name, std::filesystem::file_time_type::clock::now(), 0);
  return name.to;
}

}  // namespace

ModelKey::ModelKey(const Model& model) {
  const Backend& backend = *model.backend();
  facts_ = fmt::format("{} {} {} {} {}\n{}\n", source_digest(), backend.name(), backend.device(),
                       cpu_is_amd(), model.settings().stream_weights,
                       fmt::join(model.facts().repairs, "\n"));
  // The context changes a state only through this.
  facts_ += fmt::format("{}\n", model.facts().has_long_frequencies);
  for (const Setting& setting : model.settings().report) {
    if (std::ranges::count(kSettingsWithNoEffectOnStates, setting.name) > 0) continue;
    facts_ += fmt::format("{}={}\n", setting.name, setting.value);
  }
  for (const std::filesystem::path& path : model.facts().sources) {
    std::error_code absent;
    if (std::filesystem::is_regular_file(path, absent)) files_.push_back(MappedFile::open(path));
  }
  if (!model.files().is_current()) {
    throw Error(ErrorCode::kBadModel,
                "{}: the files changed while the model was loaded; load it again",
                model.paths().folder.string());
  }
}

// No lock is held while files are hashed, since a request that waited for it could not be
// cancelled.
StateKey ModelKey::get(const StateFolder& folder, const StateListing& listing,
                       const CancelToken* cancel) {
  std::unique_lock lock(mutex_);
  if (key_) return *key_;
  const std::vector<std::shared_ptr<const MappedFile>> files = files_;
  lock.unlock();
  ContentHasher hasher;
  hasher.add(facts_);
  for (const auto& file : files) {
    const StateKey digest = digest_of(file, folder, listing, cancel);
    hasher.add(std::as_bytes(std::span(digest)));
  }
  const StateKey key = finish_key(hasher);
  lock.lock();
  key_ = key;
  files_.clear();
  return key;
}

}  // namespace minnow::llm
