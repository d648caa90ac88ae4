#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "base/mapped_file.h"

namespace minnow {

/// The files that a model was loaded from. A mapping shows whatever is written to its file later,
/// so work that reads one goes through use(). Threads may share a watch.
///
/// A file whose times have changed is compared with samples that were taken when it was opened, so
/// that a change of mode or of date alone does no harm.
class FileWatch {
 public:
  /// Runs `work`, and watches each file that it maps on this thread for as long as that is mapped.
  /// It checks before and after, even if `work` throws, since a change is then the likelier cause.
  template <typename Work>
  auto use(const Work& work) {
    using Result = decltype(work());
    if constexpr (std::is_void_v<Result>) {
      run(work);
    } else {
      std::optional<Result> result;
      run([&] { result.emplace(work()); });
      return std::move(*result);
    }
  }

  /// Throws kBadModel, naming the file, if a mapped one has been overwritten or cut short. One that
  /// has been deleted, or replaced by a rename, is still whole. It seldom allocates.
  void check();

  /// Adds a file that is not mapped, and may be missing. If it is mapped later with other contents,
  /// that throws.
  void note(const std::filesystem::path& path);

  /// False if loading the files again could give another model. Deleted ones do not count.
  [[nodiscard]] bool is_current();

  /// Of all that it has been given so far, each once, in their order.
  [[nodiscard]] std::vector<std::filesystem::path> paths();

  /// For MappedFile::open: the watch that is in use() on this thread, or null.
  [[nodiscard]] static FileWatch* in_use();
  void add(const std::shared_ptr<const MappedFile>& file);

 private:
  struct Watched {
    std::filesystem::path path;
    std::optional<FileStamp> stamp;   // Of the path, when it was last found current.
    std::optional<uint64_t> samples;  // None if it could not be read.

    bool is_mapped = false;
    std::weak_ptr<const MappedFile> mapping;
    FileStamp compared;  // The mapped file's stamp when it last agreed with the samples,
    std::optional<std::chrono::steady_clock::time_point> doubted_until;  // and if that was lately.
  };

  void run(FunctionRef<void()> work);
  [[nodiscard]] static bool mapping_is_intact(Watched& file);
  [[nodiscard]] static bool path_is_current(Watched& file);

  std::mutex mutex_;
  std::vector<Watched> files_;
};

}  // namespace minnow
