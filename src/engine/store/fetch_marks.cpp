#include "engine/store/fetch_marks.h"

#include <system_error>

#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/mapped_file.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

fs::path marks_folder() { return minnow_home() / "fetched"; }

/// Empty if there is no such file, or no home.
fs::path mark_of(const fs::path& file) {
  std::error_code error;
  const fs::path real = fs::canonical(file, error);
  const auto stamp = FileStamp::of(real);
  if (error || !stamp || minnow_home().empty()) return {};
  const std::string identity =
      fmt::format("{} {} {} {} {}", stamp->inode, stamp->size, stamp->modified.first,
                  stamp->modified.second, real.string());
  return marks_folder() / fmt::format("{:016x}", hash_text(identity));
}

}  // namespace

void mark_as_fetched(const fs::path& file) {
  const fs::path mark = mark_of(file);
  if (file.extension() != ".safetensors" || mark.empty()) return;
  try {
    std::error_code ignored;
    make_folders(mark.parent_path());
    write_file(mark, fs::canonical(file, ignored).string(), FileAccess::kOwnerOnly);
  } catch (const Error&) {
    return;  // Then the weights count as another program's, and stay.
  }
}

bool was_fetched_by_minnow(const fs::path& file) { return is_present(mark_of(file)); }

void sweep_fetch_marks() {
  if (minnow_home().empty()) return;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(marks_folder(), error)) {
    try {
      if (mark_of(read_file(entry.path())) != entry.path()) fs::remove(entry.path(), error);
    } catch (const Error&) {
      continue;  // Another process has removed it.
    }
  }
}

}  // namespace minnow::engine
