#include "base/os/linux/kernel_figures.h"

#include <charconv>
#include <fstream>

namespace minnow {

std::optional<int64_t> read_figure(const std::filesystem::path& path) {
  int64_t number = 0;
  if (std::ifstream(path) >> number) return number;
  return std::nullopt;
}

KernelFigures::KernelFigures(const std::filesystem::path& path) {
  constexpr std::string_view kSeparators = ": \t";
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t name_end = line.find_first_of(kSeparators);
    const size_t digits = line.find_first_not_of(kSeparators, name_end);
    if (digits == std::string::npos) continue;
    int64_t number = 0;
    if (std::from_chars(&line[digits], line.data() + line.size(), number).ec != std::errc())
      continue;
    figures_[line.substr(0, name_end)] = line.ends_with(" kB") ? number * 1024 : number;
  }
}

std::optional<int64_t> KernelFigures::find(std::string_view name) const {
  const auto found = figures_.find(name);
  if (found == figures_.end()) return std::nullopt;
  return found->second;
}

}  // namespace minnow
