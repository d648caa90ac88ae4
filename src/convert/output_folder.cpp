#include "convert/output_folder.h"

#include <algorithm>
#include <iterator>

#include "convert/replacement.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = ".lock";

std::vector<fs::path> contents_of(const fs::path& folder) {
  std::vector<fs::path> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename() != kLockFile) names.push_back(entry.path().filename());
  }
  return names;
}

/// False if the folder stays for having an open file in it, as it does on Windows.
bool move_folder(const fs::path& from, const fs::path& to) {
  try {
    move_file(from, to);
    return true;
  } catch (const Error&) {
    if (is_present(to)) throw;
    return false;
  }
}

}  // namespace

fs::path resolved_folder(const fs::path& path) {
  if (path.empty()) throw Error(ErrorCode::kInvalidArgument, "the output folder's name is empty");
  std::error_code error;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) throw Error(ErrorCode::kIo, "{}: {}", path.string(), error.message());
  return whole.has_filename() ? whole : whole.parent_path();
}

OutputFolder::OutputFolder(const fs::path& destination, fs::perms widest)
    : destination_(resolved_folder(destination)), widest_(widest) {
  std::error_code error;
  existed_ = fs::exists(destination_, error);
  if (existed_ && !fs::is_directory(destination_, error)) {
    throw Error(ErrorCode::kInvalidArgument, "{}: this is a file, and the output must be a folder",
                destination.string());
  }
  staging_ = (existed_ ? destination_ : destination_.parent_path()) /
             fmt::format(".{}.minnow-partial", destination_.filename().string());
  make_folders(staging_);
  if (widest == kOwnerOnlyFile) os::make_private(staging_);
  lock_.emplace(staging_ / kLockFile);
  if (!lock_->try_lock()) {
    throw Error(ErrorCode::kIo, "{}: another conversion is writing here", destination.string());
  }
  for (const fs::path& name : contents_of(staging_)) fs::remove(staging_ / name, error);
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  os::remove_all(staging_, ignored);
}

int64_t OutputFolder::commit(const std::vector<std::string>& leaving) {
  int64_t bytes = 0;
  std::error_code ignored;
  for (const fs::path& name : contents_of(staging_)) {
    bytes += static_cast<int64_t>(fs::file_size(staging_ / name));
    // Where there is no old file its mode is "unknown", which has every bit set.
    const fs::perms old = fs::status(destination_ / name, ignored).permissions() | kOwnerOnlyFile;
    fs::permissions(staging_ / name, fs::perms::all & ~(widest_ & old), fs::perm_options::remove,
                    ignored);
  }
  if (!existed_ && move_folder(staging_, destination_)) {
    os::remove(destination_ / kLockFile, ignored);
  } else {
    make_folders(destination_,
                 widest_ == kOwnerOnlyFile ? FileAccess::kOwnerOnly : FileAccess::kUsual);
    move_files(leaving);
  }
  return bytes;
}

void OutputFolder::move_files(const std::vector<std::string>& leaving) const {
  std::vector<fs::path> names = contents_of(staging_);
  // The record is first, so that the next attempt knows whose files a killed one left. The decoder
  // is last.
  const auto turn = [](const fs::path& name) {
    return name == "llm.mnn" ? 3 : name.extension() == ".mnn" ? 2 : name == kRecordFile ? 0 : 1;
  };
  std::ranges::sort(names, {}, turn);
  std::vector<fs::path> old(leaving.begin(), leaving.end());
  std::ranges::copy_if(names, std::back_inserter(old),
                       [](const fs::path& name) { return name.extension() == ".mnn"; });
  std::ranges::sort(old, std::greater{}, turn);
  for (const fs::path& name : old) {
    std::error_code error;
    os::remove(destination_ / name, error);
    if (error) {
      throw Error(ErrorCode::kIo, "{}: cannot delete: {}", (destination_ / name).string(),
                  error.message());
    }
  }
  for (const fs::path& name : names) move_file(staging_ / name, destination_ / name);
}

}  // namespace minnow::convert
