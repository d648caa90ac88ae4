#include "base/lfs_pointer.h"

#include <system_error>

#include "base/error.h"
#include "base/files.h"

namespace minnow {

void refuse_lfs_pointer(const std::filesystem::path& path) {
  constexpr uintmax_t kLongestPointer = 1024;  // By Git LFS's specification.
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error || size > kLongestPointer) return;
  if (!read_file(path).starts_with("version https://git-lfs")) return;
  throw Error(ErrorCode::kBadModel,
              "{}: this is a Git LFS pointer, not the file itself; run `git lfs pull` in its "
              "repository, or download the model with `minnow pull owner/name`",
              path.string());
}

}  // namespace minnow
