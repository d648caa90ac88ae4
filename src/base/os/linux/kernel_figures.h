#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

// The small text files under /proc and /sys. Any of them may be missing.

namespace minnow {

/// The number that a file begins with. A word such as "max" gives none.
[[nodiscard]] std::optional<int64_t> read_figure(const std::filesystem::path& path);

/// A file whose lines are a name and a number, such as /proc/meminfo.
class KernelFigures {
 public:
  explicit KernelFigures(const std::filesystem::path& path);

  /// `name` has no colon. A figure that is stated in kilobytes is given in bytes.
  [[nodiscard]] std::optional<int64_t> find(std::string_view name) const;
  [[nodiscard]] int64_t or_zero(std::string_view name) const { return find(name).value_or(0); }

 private:
  std::map<std::string, int64_t, std::less<>> figures_;
};

}  // namespace minnow
