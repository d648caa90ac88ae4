// converted_bundle(): minnow_home()/converted/<the source's path>/<the options>, both as hashes.

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/mapped_file.h"
#include "convert/checkpoint.h"
#include "convert/convert.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

// Raise it when a change to the converter should replace the bundles that users have.
constexpr int kConverterVersion = 1;
constexpr const char* kStampFile = "source.stamp";
constexpr std::chrono::milliseconds kLockPoll{100};

std::vector<fs::path> files_with(const fs::path& folder,
                                 std::initializer_list<std::string_view> extensions) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (std::ranges::count(extensions, entry.path().extension().string()) > 0 &&
        entry.is_regular_file(error)) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

// Changes whenever a file that the conversion reads does.
std::string describe_source(const fs::path& folder, const Options& options) {
  std::vector<fs::path> files;
  for (const char* part : {"", "processor", "text_encoder", "transformer", "vae"}) {
    std::ranges::copy(safetensors::weight_files(folder / part), std::back_inserter(files));
    std::ranges::copy(files_with(folder / part, {".json", ".jinja"}), std::back_inserter(files));
  }
  for (const fs::path& file : {options.calibration, options.head_vocabulary}) {
    if (!file.empty()) files.push_back(file);
  }
  uint64_t identity = 0;
  for (const fs::path& file : files) {
    identity = hash_number(MappedFile::open(file)->identity(), identity);
  }
  return fmt::format("version {}\nsource {:016x}\n", kConverterVersion, identity);
}

// Changes if a file is lost or cut short, but not if the user edits the settings.
std::string describe_result(const fs::path& folder) {
  std::string lines;
  std::error_code error;
  for (const fs::path& file : files_with(folder, {".mnn", ".weight", ".mtok", ".bin", ".vocab"})) {
    lines += fmt::format("{} {}\n", file.filename().string(), fs::file_size(file, error));
  }
  for (const char* name : {"config.json", "llm_config.json", "tokenizer.json", "vae_config.json"}) {
    if (fs::exists(folder / name, error)) lines += fmt::format("{}\n", name);
  }
  return lines;
}

bool is_current(const fs::path& folder, const std::string& source) {
  std::error_code error;
  return fs::exists(folder / kStampFile, error) &&
         read_file(folder / kStampFile) == source + describe_result(folder);
}

fs::path conversions_of(const fs::path& source) {
  const fs::path home = minnow_home();
  if (home.empty()) {
    throw Error(ErrorCode::kIo, "there is nowhere to keep a converted model; set MINNOW_HOME");
  }
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(checkpoint_folder(source) / "", error);
  return home / "converted" / fmt::format("{:016x}", hash_text((folder / "").string()));
}

std::string name_for(const Options& options) {
  const std::string key =
      fmt::format("{} {} {} {} {}\n{}\n{}", options.bits, options.block, options.half_scales,
                  options.fast, static_cast<int>(options.head), options.calibration.string(),
                  options.head_vocabulary.string());
  return fmt::format("q{}-{:016x}", options.bits, hash_text(key));
}

// The stamp is written last, so newer settings are the user's work.
void keep_edited_settings(const fs::path& folder, const Monitor& monitor) {
  std::error_code error;
  const fs::file_time_type stamped = fs::last_write_time(folder / kStampFile, error);
  if (error) return;
  for (const fs::path& settings : files_with(folder, {".json"})) {
    if (fs::last_write_time(settings, error) <= stamped) continue;
    const fs::path copy = folder.string() + "." + settings.filename().string();
    write_file(copy, read_file(settings));
    monitor.warn(fmt::format("converting again replaces {}; your edited one is kept as {}",
                             settings.string(), copy.string()));
  }
}

void wait_for(const FileLock& lock, const Monitor& monitor) {
  if (lock.try_lock()) return;
  monitor.warn("another process is converting this model; waiting for it");
  while (!lock.try_lock()) {
    check_cancel(monitor.cancel);
    std::this_thread::sleep_for(kLockPoll);
  }
}

}  // namespace

fs::path converted_bundle(const fs::path& source, const Options& options) {
  options.validate();
  const fs::path parent = conversions_of(source);
  fs::path folder = parent / name_for(options);
  const std::string stamp = describe_source(checkpoint_folder(source), options);
  if (is_current(folder, stamp)) return folder;

  // So that nothing is made for a model that is refused.
  if (!is_image_checkpoint(source)) std::ignore = Checkpoint(source);
  make_folders(parent);
  const FileLock lock(folder.string() + ".lock");
  wait_for(lock, options.monitor);
  if (is_current(folder, stamp)) return folder;
  keep_edited_settings(folder, options.monitor);
  std::error_code ignored;
  fs::remove_all(folder, ignored);
  convert_checkpoint(source, folder, options);
  write_file(folder / kStampFile, stamp + describe_result(folder));
  return folder;
}

void remove_conversions(const fs::path& source) {
  if (minnow_home().empty()) return;
  std::error_code ignored;
  fs::remove_all(conversions_of(source), ignored);
}

}  // namespace minnow::convert
