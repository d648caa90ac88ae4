#include "hub/download.h"

#include <algorithm>
#include <system_error>
#include <utility>
#include <vector>

#include "base/files.h"
#include "base/json.h"
#include "base/kept_copy.h"
#include "hub/cache.h"
#include "hub/digest.h"
#include "hub/partial_blob.h"
#include "hub/remote.h"
#include "hub/selection.h"

namespace minnow::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxWrongHashes = 2;
constexpr double kLockPollSeconds = 0.05;

class Downloader {
 public:
  Downloader(const std::string& repository, const Plan& plan, const Settings& settings,
             const Monitor& monitor)
      : plan_(plan),
        commit_(plan.commit),
        settings_(settings),
        monitor_(monitor),
        vet_checkpoint_(settings.vet_checkpoint),
        cache_(settings.cache, repository),
        remote_(repository, settings, monitor),
        task_("Downloading " + repository) {
    remote_.http().withhold_token(plan.token_refusal);
  }

  void run(Listing files) {
    std::erase_if(files, [&](const RemoteFile& file) { return keep_if_sound(file); });
    std::vector<int64_t> missing;
    for (const RemoteFile& file : files) {
      missing.push_back(file.size - cache_.bytes_held(commit_, file));
      total_ += missing.back();
    }
    check_space();
    for (size_t i = 0; i < files.size(); ++i) {
      share_ = missing[i];
      vet_before(files[i]);
      try {
        obtain(files[i]);
      } catch (const Error& error) {
        if (error.code() == ErrorCode::kCancelled) throw;
        throw error.within(files[i].path);
      }
      done_ += share_;
    }
    if (total_ > 0) monitor_.report({task_, total_, total_, true});
  }

 private:
  [[nodiscard]] fs::path in_snapshot(const RemoteFile& file) const {
    return cache_.snapshot(commit_) / file.path;
  }

  [[nodiscard]] bool is_sound(const fs::path& path, const RemoteFile& file) const {
    if (size_on_disk(path) != file.size) return false;
    Digest digest(file);
    digest.add_file(path, monitor_);
    return digest.matches();
  }

  /// Whether the snapshot has the file. A damaged copy is deleted, so that nothing can use it.
  [[nodiscard]] bool keep_if_sound(const RemoteFile& file) const {
    const fs::path path = in_snapshot(file);
    if (size_on_disk(path) < 0) return false;
    if (is_sound(path, file)) return true;
    monitor_.warn(fmt::format("the cached {} is damaged; downloading it again", file.path));
    keep_if_edited(path);
    std::error_code error;
    if (fs::equivalent(path, cache_.blob(file), error)) remove_path(cache_.blob(file));
    remove_path(path);
    return false;
  }

  /// Settings that differ from the hub's and still parse are somebody's work.
  void keep_if_edited(const fs::path& path) const {
    if (path.extension() != ".json") return;
    try {
      std::ignore = read_json_file(path);
    } catch (const Error&) {
      return;
    }
    monitor_.warn(fmt::format("your edited one is kept as {}; to use it, copy the model's folder",
                              keep_copy(path, path.string() + ".edited").string()));
  }

  /// Files come smallest first.
  void vet_before(const RemoteFile& file) {
    if (!vet_checkpoint_ || !file.path.ends_with(".safetensors")) return;
    const fs::path folder = cache_.snapshot(commit_);
    if (size_on_disk(folder / "config.json") >= 0 ||
        size_on_disk(folder / "model_index.json") >= 0) {
      std::exchange(vet_checkpoint_, {})(folder);
    }
  }

  void check_space() const {
    std::error_code error;
    const uintmax_t free = fs::space(cache_.folder(), error).available;
    if (error || free >= static_cast<uintmax_t>(total_)) return;
    throw Error(ErrorCode::kIo,
                "the download needs {} MB, but {} has {} MB free; free some space, or move the "
                "cache with {}",
                total_ / 1'000'000 + 1, cache_.folder().parent_path().string(), free / 1'000'000,
                settings_.cache_variable());
  }

  void wait_for(const FileLock& lock, const RemoteFile& file) {
    while (!lock.try_lock()) {
      if (!std::exchange(has_waited_, true)) {
        monitor_.warn(fmt::format("another process is downloading {}; waiting for it", file.path));
      }
      report(file, size_on_disk(cache_.partial_blob(file)));
      pause(kLockPollSeconds, monitor_);
    }
  }

  void obtain(const RemoteFile& file) {
    const FileLock lock(cache_.lock_of(file));
    wait_for(lock, file);
    // Another process may have finished it meanwhile.
    if (keep_if_sound(file)) return;
    const bool was_there = is_sound(cache_.blob(file), file);
    if (!was_there) fetch_blob(file);
    cache_.link(commit_, file);
    if (!was_there && settings_.on_fetched) settings_.on_fetched(in_snapshot(file));
  }

  void fetch_blob(const RemoteFile& file) {
    PartialBlob partial(cache_.partial_blob(file), file, monitor_);
    for (int wrong = 1;; ++wrong) {
      remote_.http().retry([&] { fetch_rest(file, partial); }, [&] { return partial.size(); });
      if (partial.finish(cache_.blob(file))) return;
      if (wrong == kMaxWrongHashes) break;
      monitor_.warn(fmt::format("{} has the wrong hash; downloading it again", file.path));
    }
    remove_path(cache_.partial_blob(file));
    throw Error(ErrorCode::kNetwork,
                "its hash is not the one that the hub lists, so it was discarded; a proxy or a "
                "mirror may be changing it");
  }

  /// A server may answer a request for a range with the whole file, or with the range and a 200.
  static void start_body(const Response& response, PartialBlob& partial) {
    const std::string range = response.header("content-range");
    if (response.status == 200 && range.empty()) return partial.restart();
    if (range.starts_with(fmt::format("bytes {}-", partial.size()))) return;
    partial.restart();
    if (!range.starts_with("bytes 0-")) throw TransientError("the hub sent the wrong range");
  }

  void fetch_rest(const RemoteFile& file, PartialBlob& partial) {
    if (partial.size() == file.size) return;
    bool started = false;
    const auto store = [&](const Response& response, std::string_view piece) {
      if (!std::exchange(started, true)) start_body(response, partial);
      if (partial.size() + std::ssize(piece) > file.size) {
        partial.restart();
        throw Error(ErrorCode::kNetwork, "the hub sends more than the {} bytes that it lists",
                    file.size);
      }
      partial.append(piece);
      report(file, partial.size());
    };
    if (!remote_.read(plan_, file, partial.size(), store)) partial.restart();
    if (partial.size() < file.size) {
      throw TransientError(
          fmt::format("the transfer ended at {} of {} bytes", partial.size(), file.size));
    }
  }

  /// The task ends only once every file has been checked, so this stops short of the total.
  void report(const RemoteFile& file, int64_t held) const {
    if (total_ == 0) return;
    const int64_t gained = std::clamp<int64_t>(share_ - (file.size - held), 0, share_);
    monitor_.report({task_, std::min(done_ + gained, total_ - 1), total_, true});
  }

  const Plan& plan_;
  const std::string& commit_;
  const Settings& settings_;
  const Monitor& monitor_;
  decltype(Settings::vet_checkpoint) vet_checkpoint_;  // Empty once it has been called.
  RepositoryCache cache_;
  Remote remote_;
  std::string task_;
  int64_t total_ = 0;  // The bytes that were missing at the start,
  int64_t done_ = 0;   // those of the files now finished,
  int64_t share_ = 0;  // and those of the present file.
  bool has_waited_ = false;
};

}  // namespace

void download_files(const std::string& repository, const Plan& plan, const Settings& settings,
                    const Monitor& monitor) {
  Downloader(repository, plan, settings, monitor).run(files_to_fetch(plan, settings));
}

}  // namespace minnow::hub
