#include "base/kept_copy.h"

#include <string>

#include "base/files.h"

namespace minnow {

std::filesystem::path keep_copy(const std::filesystem::path& file,
                                const std::filesystem::path& wanted) {
  const std::string contents = read_file(file);
  std::filesystem::path copy = wanted;
  std::error_code ignored;
  for (int number = 2; std::filesystem::exists(copy, ignored); ++number) {
    const bool has_its_size = std::filesystem::file_size(copy, ignored) == contents.size();
    if (has_its_size && read_file(copy) == contents) return copy;
    copy = fmt::format("{}.{}", wanted.string(), number);
  }
  write_file(copy, contents, FileAccess::kOwnerOnly);
  return copy;
}

}  // namespace minnow
