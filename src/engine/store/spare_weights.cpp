#include "engine/store/spare_weights.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "base/files.h"
#include "base/os/file.h"
#include "convert/conversion_home.h"
#include "convert/convert.h"
#include "convert/standalone.h"
#include "engine/downloads.h"
#include "engine/footprint.h"
#include "engine/model_names.h"
#include "engine/store/fetch_marks.h"
#include "engine/store/shelves.h"
#include "hub/cache.h"
#include "load/checkpoint/checkpoint.h"
#include "load/encoder/encoder_source.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

/// The weights of a download that may go. Construction throws if they may not.
class SpareWeights {
 public:
  explicit SpareWeights(const std::string& typed)
      : model_(typed), downloads_(model_.settings.cache, repository_of(model_.name)) {
    const std::optional<fs::path> snapshot = hub::find_cached(model_.name, model_.settings);
    if (!snapshot) {
      refuse(model_.find_conversion() ? "its checkpoint has gone already"
                                      : "it is not downloaded, or not wholly");
    }
    snapshot_ = *snapshot;
    commit_ = snapshot_.filename().string();
    if (!load::is_checkpoint(snapshot_) || convert::is_image_checkpoint(snapshot_) ||
        load::checkpoint_task(snapshot_)) {
      refuse("it is not a chat model's checkpoint, so its files are needed");
    }
    files_ = safetensors::weight_files(snapshot_);
    for (const fs::path& file : files_) {
      if (!was_fetched_by_minnow(file)) {
        refuse("another program, or an earlier Minnow, fetched its checkpoint, so that stays");
      }
      if (is_shared(file)) {
        refuse("another revision in the cache has the same weights; remove that one first");
      }
    }
  }

  [[nodiscard]] int64_t bytes() const {
    int64_t sum = 0;
    for (const fs::path& file : files_) sum += hub::size_on_disk(file);
    return sum;
  }

  /// At any moment the name leads to a whole model, so a kill does no harm.
  void drop(const ModelRequest& request, const Monitor& monitor) const {
    const fs::path shelf = model_.conversions().cache;
    if (shelf.empty()) refuse("there is nowhere to keep its conversion; set MINNOW_HOME");
    const hub::RepositoryCache conversions(shelf, repository_of(model_.name));
    make_folders(shelf, FileAccess::kOwnerOnly);
    const FileLock lock(shelf / "lock");
    convert::wait_for(lock, monitor);
    if (!model_.conversion_at(commit_)) keep_conversion(conversions, request, monitor);
    for (const auto& [revision, commit] : downloads_.refs()) {
      if (commit == commit_) conversions.set_ref(revision, commit);
    }
    hub::Listing weights;
    for (const fs::path& file : files_) weights.push_back({file.filename().string()});
    std::ignore = downloads_.remove_files(commit_, weights);
    sweep_fetch_marks();
    hub::remove_path(convert::conversions_of(snapshot_) / convert::kQuantisedFolder);
    if (!convert::earlier_bundle(snapshot_)) hub::remove_path(convert::conversions_of(snapshot_));
    hub::remove_path(packed_folder_of(snapshot_));
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    throw Error(ErrorCode::kInvalidArgument, "{}: {}", model_.full_name, reason);
  }

  [[nodiscard]] bool is_shared(const fs::path& file) const {
    return std::ranges::any_of(downloads_.commits(), [&](const std::string& other) {
      std::error_code ignored;
      return other != commit_ &&
             fs::equivalent(downloads_.snapshot(other) / file.filename(), file, ignored);
    });
  }

  void keep_conversion(const hub::RepositoryCache& conversions, const ModelRequest& request,
                       const Monitor& monitor) const {
    const fs::path folder = conversions.snapshot(commit_);
    const fs::path staged = fs::path(folder) += ".unfinished";
    if (request.on_notice && !convert::was_converted(snapshot_)) {
      request.on_notice(conversion_notice(request.model, snapshot_));
    }
    hub::remove_path(staged);
    try {
      convert::write_standalone(snapshot_, staged, request.flags.threads.value_or(0), monitor);
      std::ignore = open_model({.model = staged.string(), .use_profile = false}).inspect();
    } catch (const Error&) {
      hub::remove_path(staged);
      throw;
    }
    hub::remove_path(folder);
    std::error_code error;
    os::rename(staged, folder, error);
    if (error)
      throw Error(ErrorCode::kIo, "{}: cannot create: {}", folder.string(), error.message());
  }

  Shelved model_;
  hub::RepositoryCache downloads_;
  fs::path snapshot_;
  std::string commit_;
  std::vector<fs::path> files_;
};

}  // namespace

bool has_checkpoint(const std::string& name) {
  const Shelved model(name);
  const std::optional<fs::path> snapshot = hub::find_cached(model.name, model.settings);
  return snapshot && load::is_checkpoint(*snapshot);
}

int64_t spare_checkpoint_bytes(const std::string& name) {
  try {
    return SpareWeights(name).bytes();
  } catch (const Error&) {
    return 0;
  }
}

int64_t drop_checkpoint(const ModelRequest& request, const Monitor& monitor) {
  const SpareWeights weights(request.model);
  const int64_t bytes = weights.bytes();
  weights.drop(request, monitor);
  return bytes;
}

}  // namespace minnow::engine
