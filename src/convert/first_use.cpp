// Bundles that are made on first use: conversions_of(the source)/<a hash of the options>.

#include <algorithm>
#include <array>

#include "base/content_hash.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "convert/bundle_config.h"
#include "convert/conversion_home.h"
#include "convert/convert.h"
#include "convert/diffusion/image_model.h"
#include "convert/diffusion/own_schedule.h"
#include "convert/output_folder.h"
#include "convert/replacement.h"
#include "diffusion/schedule.h"
#include "diffusion/vision_tower.h"
#include "load/checkpoint/chat_settings.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

// Raise it when a change to the converter should replace the bundles that users have.
constexpr int kConverterVersion = 2;
constexpr const char* kStampFile = "source.stamp";

// The JSON files that bear on a bundle. Trainers and benchmarks write others beside them.
constexpr auto kSourceSettings = std::to_array<std::string_view>(
    {"added_tokens.json", "chat_template.json", "config.json", "generation_config.json",
     "model_index.json", "preprocessor_config.json", "processor_config.json",
     "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"});

std::vector<fs::path> binary_files(const fs::path& bundle) {
  return files_with(bundle, {".mnn", ".weight", ".mtok", ".bin", ".vocab"});
}

// Changes if a file is lost or cut short, or if the bundle is replaced, but not if the user edits
// the settings.
std::string describe_result(const fs::path& folder) {
  std::string lines;
  std::error_code error;
  for (const fs::path& file : binary_files(folder)) {
    lines += fmt::format("{} {}\n", file.filename().string(), fs::file_size(file, error));
  }
  for (const char* name : {"config.json", "llm_config.json", "tokenizer.json", "vae_config.json",
                           diffusion::kScheduleFile}) {
    if (fs::exists(folder / name, error)) lines += fmt::format("{}\n", name);
  }
  if (fs::exists(folder / kRecordFile, error)) {
    lines += fmt::format("{} {:016x}\n", kRecordFile, hash_text(read_file(folder / kRecordFile)));
  }
  return lines;
}

// What a bundle's stamp says before its describe_result(). Empty unless that still holds.
std::string stamped_source(const fs::path& folder) {
  std::error_code error;
  if (!fs::exists(folder / kStampFile, error)) return {};
  const std::string stamp = read_file(folder / kStampFile);
  const std::string result = describe_result(folder);
  if (!stamp.ends_with(result)) return {};
  std::string source = stamp.substr(0, stamp.size() - result.size());
  // The name of a file that has been lost would be left over.
  return source.find('.') == std::string::npos ? source : "";
}

std::string name_for(const Options& options) {
  const std::string key =
      fmt::format("{} {} {} {} {}\n{}\n{}{}", options.bits, options.block, options.half_scales,
                  options.fast, static_cast<int>(options.head), options.calibration.string(),
                  options.head_vocabulary.string(), options.encoding);
  return fmt::format("q{}-{:016x}", options.bits, hash_text(key));
}

// It is the name that the options of those versions had.
fs::path earlier_folder(const fs::path& source) {
  return conversions_of(source) / fmt::format("q4-{:016x}", hash_text("4 64 false false 3\n\n"));
}

// A stamp has two hashes of the source. That of its files' inodes and times costs nothing, and so
// spares most runs that of their contents, which alone decides.
class StoredConversion {
 public:
  StoredConversion(const fs::path& source, Options options, fs::path folder)
      : source_(load::checkpoint_folder(source)),
        options_(std::move(options)),
        folder_(std::move(folder)) {
    options_.force = true;
    options_.owner_only = true;
    std::error_code ignored;
    const char* const words =
        fs::exists(source_ / "processor", ignored) ? "processor" : "tokenizer";
    for (const char* part :
         {"", words, "text_encoder", "transformer", "vae", "additional_chat_templates"}) {
      std::ranges::copy(safetensors::weight_files(source_ / part), std::back_inserter(files_));
      std::ranges::copy(files_with(source_ / part, {".json", ".jinja"}),
                        std::back_inserter(files_));
    }
    for (const fs::path& file : {options_.calibration, options_.head_vocabulary}) {
      if (!file.empty()) files_.push_back(file);
    }
    for (const fs::path& file : files_) {
      identity_ = hash_number(MappedFile::open(file)->identity(), identity_);
    }
    if (fs::exists(source_ / "transformer", ignored))
      schedule_ = own_schedule(source_ / "transformer");
    if (!schedule_.empty()) identity_ = hash_text(schedule_, identity_);
  }

  /// Whether bundle() would have nothing to convert.
  [[nodiscard]] bool fits_source() const {
    if (is_current() || has_sound_first_version()) return true;
    const std::string stamped = stamped_source(folder_);
    return stamped.find("content") != std::string::npos && stamped.ends_with(content_line());
  }

  [[nodiscard]] fs::path bundle() const {
    if (is_current()) return folder_;
    // So that nothing is made for a model that is refused.
    if (!is_image_checkpoint(source_)) std::ignore = load::Checkpoint(source_);
    const bool first_version = has_sound_first_version();
    try {
      renew(first_version);
    } catch (const Error& error) {
      // A read-only cache cannot take a new stamp, but its bundle may be right.
      if (error.code() != ErrorCode::kIo) throw;
      const std::string stamped = stamped_source(folder_);
      if (!first_version && (stamped.empty() || !stamped.ends_with(content_line()))) throw;
    }
    return folder_;
  }

  /// An image model that an earlier version converted lacks its vision tower, which is quick to
  /// add.
  void add_missing_tower() const {
    const auto is_missing = [&] {
      std::error_code ignored;
      return !fs::exists(folder_ / diffusion::kVisionTowerFile, ignored) && is_current();
    };
    if (!is_image_checkpoint(source_) || !is_missing()) return;
    try {
      const FileLock lock(folder_.string() + ".lock");
      wait_for(lock, options_.monitor);
      const std::string stamped = stamped_source(folder_);
      if (!is_missing() || !add_vision_tower(source_, folder_, options_)) return;
      write_file(folder_ / kStampFile, stamped + describe_result(folder_), FileAccess::kOwnerOnly);
    } catch (const Error& error) {
      // The bundle still does all else. A read-only cache would draw the warning at every use.
      if (error.code() == ErrorCode::kCancelled) throw;
      if (error.code() == ErrorCode::kIo) return;
      options_.monitor.warn(fmt::format("reference images cannot be used: {}", error.what()));
    }
  }

 private:
  [[nodiscard]] std::string identity_lines(int version) const {
    return fmt::format("version {}\nsource {:016x}\n", version, identity_);
  }

  [[nodiscard]] bool is_current() const {
    return stamped_source(folder_).starts_with(identity_lines(kConverterVersion));
  }

  [[nodiscard]] std::string content_line() const {
    uint64_t hash = kConverterVersion;
    for (const fs::path& file : files_) {
      const std::string name = file.filename().string();
      const bool is_read = file.extension() != ".json" || file == options_.head_vocabulary ||
                           file == options_.calibration ||
                           std::ranges::count(kSourceSettings, name) > 0;
      if (is_read) hash = hash_file(file, hash_text(name, hash), options_.monitor.cancel);
    }
    if (!schedule_.empty()) hash = hash_text(schedule_, hash);
    return fmt::format("content {:016x}\n", hash);
  }

  // Version 1 made the same weights, unless it dropped an output matrix or its bias.
  [[nodiscard]] bool has_sound_first_version() const {
    if (stamped_source(folder_) != identity_lines(1)) return false;
    std::error_code ignored;
    if (is_image_checkpoint(source_) || fs::exists(folder_ / kEmbeddingsFile, ignored)) return true;
    load::Checkpoint checkpoint(source_);
    checkpoint.tie_if_equal({});
    return checkpoint.tied && checkpoint.output_projection().bias.empty();
  }

  // It lacked added tokens and templates for tools, which are quick to write again. Its stamp was
  // written last, so newer settings are the user's work.
  void update_first_version() const {
    if (is_image_checkpoint(source_)) return;
    const load::Checkpoint checkpoint(source_);
    const text::TokenizerExport chat =
        load::read_chat_settings(checkpoint, checkpoint.load_tokenizer());
    const fs::path facts = folder_ / "llm_config.json";
    if (fs::last_write_time(facts) <= fs::last_write_time(folder_ / kStampFile)) {
      Json keys = read_json_file(facts, ErrorCode::kBadModel);
      keys.update(model_config(checkpoint, chat.chat));
      write_file(facts, dump_json(keys, 2) + "\n");
    }
    const fs::path settings = folder_ / "config.json";
    if (fs::last_write_time(settings) <= fs::last_write_time(folder_ / kStampFile)) {
      write_file(settings, dump_json(run_config(checkpoint), 2) + "\n");
    }
    text::write_mtok(checkpoint.tokenizer_file(), chat, folder_ / kTokenizerFile);
  }

  // A checkpoint that was copied or moved shares the files of its earlier conversion.
  [[nodiscard]] bool link_twin(const std::string& content) const {
    std::error_code error;
    if (fs::exists(folder_, error)) return false;
    for (const fs::directory_entry& entry :
         fs::directory_iterator(folder_.parent_path().parent_path(), error)) {
      const fs::path twin = entry.path() / folder_.filename();
      try {
        if (!stamped_source(twin).ends_with(content)) continue;
        const FileLock lock(twin.string() + ".lock");
        if (!lock.try_lock() || !has_converted_settings(twin)) continue;
        OutputFolder copy(folder_, kOwnerOnlyFile);
        for (const fs::path& file : files_with(twin, {".json"})) {
          write_file(copy.path() / file.filename(), read_file(file));
        }
        for (const fs::path& file : binary_files(twin)) {
          fs::create_hard_link(file, copy.path() / file.filename());
        }
        copy.commit();
        return true;
      } catch (const std::runtime_error&) {
        continue;  // It is another user's, or the file system has no links.
      }
    }
    return false;
  }

  void renew(bool first_version) const {
    make_folders(folder_.parent_path());
    std::error_code ignored;
    fs::permissions(folder_.parent_path(), fs::perms::owner_all, ignored);
    const FileLock lock(folder_.string() + ".lock");
    wait_for(lock, options_.monitor);
    if (is_current()) return;
    const std::string content = content_line();
    if (first_version) {
      update_first_version();
    } else if (!stamped_source(folder_).ends_with(content) && !link_twin(content)) {
      convert_checkpoint(source_, folder_, options_);
    }
    write_file(folder_ / kStampFile,
               identity_lines(kConverterVersion) + content + describe_result(folder_),
               FileAccess::kOwnerOnly);
  }

  fs::path source_;
  Options options_;
  fs::path folder_;
  std::vector<fs::path> files_;  // All that the conversion may read.
  std::string schedule_;         // Of an image model that has its own.
  uint64_t identity_ = 0;
};

}  // namespace

fs::path converted_bundle(const fs::path& source, const Options& options) {
  options.validate();
  const StoredConversion stored(source, options, conversions_of(source) / name_for(options));
  fs::path bundle = stored.bundle();
  stored.add_missing_tower();
  return bundle;
}

std::optional<fs::path> earlier_bundle(const fs::path& source) {
  if (minnow_home().empty()) return std::nullopt;
  fs::path folder = earlier_folder(source);
  if (stamped_source(folder).empty()) return std::nullopt;
  return folder;
}

std::optional<fs::path> current_earlier_bundle(const fs::path& source, const Monitor& monitor) {
  const std::optional<fs::path> folder = earlier_bundle(source);
  if (!folder) return std::nullopt;
  const StoredConversion stored(source, {.monitor = monitor}, *folder);
  if (!stored.fits_source()) return std::nullopt;
  return stored.bundle();
}

void remove_conversions(const fs::path& source) {
  if (minnow_home().empty()) return;
  std::error_code ignored;
  os::remove_all(conversions_of(source), ignored);
}

}  // namespace minnow::convert
