// A checkpoint's cache is the folder "quantised" in conversions_of() it:
//
//   <content>.tensors   named by a hash of all that its numbers depend on
//   tokenizer.mtok      loads several times as fast as a tokenizer.json
//   stamp               "<identity> <the tokenizer's size> <content>", written last
//
// The identity is a hash of the source files' inodes and times. It costs nothing, and so spares
// most runs the hash of their contents, which alone decides. Each file appears whole, and none can
// be taken for that of other contents, so a kill at any moment does no harm.

#include "convert/tensor_cache.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/content_hash.h"
#include "base/file_watch.h"
#include "base/hash.h"
#include "base/os/file.h"
#include "convert/bundle_config.h"
#include "convert/conversion_home.h"
#include "convert/convert.h"
#include "convert/output_folder.h"
#include "convert/quantised_tensors.h"
#include "convert/standalone.h"
#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/checkpoint_source.h"
#include "load/checkpoint/tensor_file.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

// Raise it when the quantiser, its defaults or the tensors that a builder takes have changed.
constexpr uint64_t kTensorCacheVersion = 1;
constexpr const char* kTensorsExtension = ".tensors";

bool is_tensor_file(const fs::path& file) {
  try {
    std::ignore = load::TensorFile(file);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Sampling defaults and stop ids do not, so editing them costs little.
bool bears_on_tensors(const fs::path& file) { return file.filename() != "generation_config.json"; }

class TensorCache {
 public:
  TensorCache(const fs::path& source, const Monitor& monitor)
      : source_(load::checkpoint_folder(source)),
        monitor_(monitor),
        folder_(conversions_of(source) / kQuantisedFolder),
        files_(load::checkpoint_files(source_)) {
    std::error_code ignored;
    std::erase_if(files_, [&](const fs::path& file) { return !fs::exists(file, ignored); });
    for (const fs::path& file : files_) {
      identity_ = hash_number(MappedFile::open(file)->identity(), identity_);
    }
  }

  /// Nothing unless they are whole, and the source has not been touched since they were made.
  [[nodiscard]] std::optional<load::QuantisedFiles> current() const {
    std::error_code ignored;
    if (!fs::exists(folder_ / "stamp", ignored)) return std::nullopt;
    const std::string stamp = read_file(folder_ / "stamp");
    const std::string start = stamp_start();
    if (!stamp.starts_with(start)) return std::nullopt;
    load::QuantisedFiles made = files_for(stamp.substr(start.size()));
    if (!is_tensor_file(made.tensors)) return std::nullopt;
    return made;
  }

  [[nodiscard]] load::QuantisedFiles renew(int threads) const {
    // So that nothing is made for a model that is refused.
    std::ignore = load::Checkpoint(source_).spec();
    try {
      return renew_under_lock(threads);
    } catch (const Error& error) {
      // A read-only cache cannot take a new stamp, but its files may be right.
      if (error.code() != ErrorCode::kIo) throw;
      load::QuantisedFiles made = files_for(content());
      if (!is_tensor_file(made.tensors) || !has_current_stop_ids(made.tokenizer)) throw;
      return made;
    }
  }

 private:
  [[nodiscard]] load::QuantisedFiles files_for(const std::string& content) const {
    return {.tensors = folder_ / (content + kTensorsExtension),
            .tokenizer = folder_ / kTokenizerFile};
  }

  [[nodiscard]] std::string stamp_start() const {
    std::error_code ignored;
    return fmt::format("{} {} ", hash_digits(identity_),
                       fs::file_size(folder_ / kTokenizerFile, ignored));
  }

  [[nodiscard]] std::string content() const {
    uint64_t hash = kTensorCacheVersion;
    for (const fs::path& file : files_) {
      if (!bears_on_tensors(file)) continue;
      hash = hash_file(file, hash_text(file.filename().string(), hash), monitor_.cancel);
    }
    return hash_digits(hash);
  }

  // A checkpoint that was copied or moved shares the tensors that were made for it before.
  [[nodiscard]] bool link_twin(const fs::path& tensors) const {
    std::error_code error;
    os::remove(tensors, error);
    for (const fs::directory_entry& entry :
         fs::directory_iterator(folder_.parent_path().parent_path(), error)) {
      const fs::path twin = entry.path() / folder_.filename() / tensors.filename();
      if (!is_tensor_file(twin)) continue;
      fs::create_hard_link(twin, tensors, error);
      if (!error) return true;
    }
    return false;
  }

  void write_tokenizer(const fs::path& file) const {
    const load::Checkpoint checkpoint(source_);
    text::write_mtok(checkpoint.tokenizer_file(),
                     load::read_chat_settings(checkpoint, checkpoint.load_tokenizer()), file);
    std::error_code ignored;
    fs::permissions(file, kOwnerOnlyFile, ignored);
  }

  [[nodiscard]] bool has_current_stop_ids(const fs::path& tokenizer_file) const {
    try {
      const load::Checkpoint checkpoint(source_);
      return std::ranges::equal(
          text::Tokenizer::load(tokenizer_file).stop_ids(),
          load::read_chat_settings(checkpoint, checkpoint.load_tokenizer()).stop_ids);
    } catch (const Error&) {
      return false;
    }
  }

  // If the source has changed meanwhile, they are not those of the contents that name them.
  void write_tensors(const fs::path& file, int threads, FileWatch& watch) const {
    try {
      watch.use([&] { write_quantised_tensors(source_, file, threads, monitor_); });
      if (watch.is_current()) return;
      throw Error(ErrorCode::kBadModel, "{}: it changed while it was being read; try again",
                  source_.string());
    } catch (const Error&) {
      std::error_code ignored;
      os::remove(file, ignored);
      throw;
    }
  }

  void warn_of_earlier_bundle() const {
    if (const auto bundle = earlier_bundle(source_)) {
      monitor_.warn(fmt::format(
          "{} may have changed since it was converted into {}. That bundle is not used, nor are "
          "any settings that you edited there; run it by its path, or delete it",
          source_.string(), bundle->string()));
    }
  }

  [[nodiscard]] load::QuantisedFiles renew_under_lock(int threads) const {
    make_folders(folder_.parent_path(), FileAccess::kOwnerOnly);
    make_folders(folder_, FileAccess::kOwnerOnly);
    const FileLock lock(folder_ / "lock");
    wait_for(lock, monitor_);
    if (auto made = current()) return *made;

    // A trainer may save its next step while this one is being read.
    FileWatch watch;
    for (const fs::path& file : files_) {
      if (bears_on_tensors(file)) watch.note(file);
    }
    const std::string hash = watch.use([&] { return content(); });
    load::QuantisedFiles made = files_for(hash);
    watch.use([&] { write_tokenizer(made.tokenizer); });
    if (!is_tensor_file(made.tensors)) {
      if (!link_twin(made.tensors)) write_tensors(made.tensors, threads, watch);
      warn_of_earlier_bundle();
    }
    std::error_code ignored;
    for (const fs::path& file : files_with(folder_, {kTensorsExtension})) {
      if (file != made.tensors) os::remove(file, ignored);
    }
    write_file(folder_ / "stamp", stamp_start() + hash, FileAccess::kOwnerOnly);
    return made;
  }

  fs::path source_;
  const Monitor& monitor_;
  fs::path folder_;
  std::vector<fs::path> files_;  // All that the model is made from.
  uint64_t identity_ = kTensorCacheVersion;
};

std::shared_ptr<const load::Source> open_or_quantise(const fs::path& checkpoint, int threads,
                                                     const Monitor& monitor) {
  const TensorCache cache(checkpoint, monitor);
  if (auto made = cache.current()) return load::open_quantised(checkpoint, std::move(*made));
  if (const auto bundle = current_earlier_bundle(checkpoint, monitor)) {
    return load::open_source(*bundle, monitor);
  }
  return load::open_quantised(checkpoint, cache.renew(threads));
}

}  // namespace

std::shared_ptr<const load::Source> open_quantised(const fs::path& checkpoint, int threads,
                                                   const Monitor& monitor) {
  if (is_standalone(checkpoint)) return open_standalone(checkpoint);
  auto source = open_or_quantise(checkpoint, threads, monitor);
  record_source(checkpoint);
  return source;
}

}  // namespace minnow::convert
