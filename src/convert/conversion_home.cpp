#include "convert/conversion_home.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/environment.h"
#include "base/hash.h"
#include "convert/convert.h"
#include "load/checkpoint/checkpoint.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSourceRecord = "source";
constexpr int64_t kMaxSourceRecordBytes = 1 << 16;

}  // namespace

fs::path conversions_of(const fs::path& source) {
  const fs::path home = minnow_home();
  if (home.empty()) {
    throw Error(ErrorCode::kIo, "there is nowhere to keep a converted model; set MINNOW_HOME");
  }
  std::error_code error;
  const fs::path whole = fs::absolute(load::checkpoint_folder(source), error);
  const fs::path folder = fs::weakly_canonical(whole / "", error);
  return home / "converted" / fmt::format("{:016x}", hash_text((folder / "").string()));
}

bool was_converted(const fs::path& source) {
  return is_present(conversions_of(source) / kQuantisedFolder / "stamp") || earlier_bundle(source);
}

void record_source(const fs::path& source) {
  const fs::path record = conversions_of(source) / kSourceRecord;
  std::error_code error;
  const fs::path folder = fs::canonical(load::checkpoint_folder(source), error);
  if (error || is_present(record)) return;
  try {
    write_file(record, folder.string(), FileAccess::kOwnerOnly);
  } catch (const Error&) {
    return;  // A read-only cache still works.
  }
}

std::optional<fs::path> recorded_source(const fs::path& conversions) {
  try {
    return read_file(conversions / kSourceRecord, kMaxSourceRecordBytes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void wait_for(const FileLock& lock, const Monitor& monitor) {
  constexpr std::chrono::milliseconds kLockPoll{100};
  if (lock.try_lock()) return;
  monitor.warn("another process is converting this model; waiting for it");
  while (!lock.try_lock()) {
    check_cancel(monitor.cancel);
    std::this_thread::sleep_for(kLockPoll);
  }
}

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

}  // namespace minnow::convert
