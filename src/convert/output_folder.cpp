#include "convert/output_folder.h"

#include <algorithm>
#include <cstdio>
#include <vector>

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = ".lock";

// Absolute, and with no separator at the end.
fs::path resolved(const fs::path& path) {
  if (path.empty()) throw Error(ErrorCode::kInvalidArgument, "the output folder's name is empty");
  std::error_code error;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) throw Error(ErrorCode::kIo, "{}: {}", path.string(), error.message());
  return whole.has_filename() ? whole : whole.parent_path();
}

std::vector<fs::path> contents_of(const fs::path& folder) {
  std::vector<fs::path> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename() != kLockFile) names.push_back(entry.path().filename());
  }
  return names;
}

void move_to(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) throw file_error(to, "write");
}

}  // namespace

OutputFolder::OutputFolder(const fs::path& destination) : destination_(resolved(destination)) {
  std::error_code error;
  existed_ = fs::exists(destination_, error);
  if (existed_ && !fs::is_directory(destination_, error)) {
    throw Error(ErrorCode::kInvalidArgument, "{}: this is a file, and the output must be a folder",
                destination.string());
  }
  staging_ = (existed_ ? destination_ : destination_.parent_path()) /
             fmt::format(".{}.minnow-partial", destination_.filename().string());
  make_folders(staging_);
  lock_.emplace(staging_ / kLockFile);
  if (!lock_->try_lock()) {
    throw Error(ErrorCode::kIo, "{}: another conversion is writing here", destination.string());
  }
  for (const fs::path& name : contents_of(staging_)) fs::remove(staging_ / name, error);
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

int64_t OutputFolder::commit() {
  int64_t bytes = 0;
  for (const fs::path& name : contents_of(staging_)) {
    bytes += static_cast<int64_t>(fs::file_size(staging_ / name));
  }
  if (existed_) {
    move_files();
  } else {
    move_to(staging_, destination_);
    std::error_code ignored;
    fs::remove(destination_ / kLockFile, ignored);
  }
  return bytes;
}

void OutputFolder::move_files() const {
  std::vector<fs::path> names = contents_of(staging_);
  // config.json comes after llm_config.json, which marks it as a bundle's; the decoder is last.
  const auto turn = [](const fs::path& name) {
    return name == "llm.mnn" ? 3 : name.extension() == ".mnn" ? 2 : name == "config.json" ? 1 : 0;
  };
  std::ranges::sort(names, {}, turn);
  std::error_code ignored;
  for (const fs::path& name : names) {
    if (name.extension() == ".mnn") fs::remove(destination_ / name, ignored);
  }
  for (const fs::path& name : names) move_to(staging_ / name, destination_ / name);
}

}  // namespace minnow::convert
