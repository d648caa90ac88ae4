#include "base/gguf_names.h"

#include <fmt/core.h>

#include <charconv>

#include "base/ascii.h"

namespace minnow {

bool has_gguf_ending(std::string_view name) { return lower_case(name).ends_with(".gguf"); }

bool names_gguf_model(std::string_view path) {
  const std::string name = lower_case(path.substr(path.rfind('/') + 1));
  return has_gguf_ending(name) && !name.starts_with('.') && !name.starts_with("mtp-") &&
         name.find("mmproj") == std::string::npos && !name.starts_with("imatrix") &&
         !name.ends_with(".imatrix.gguf");
}

std::string gguf_model_name(std::string_view name) {
  if (const auto split = SplitName::of(name)) return split->stem;
  return std::string(has_gguf_ending(name) ? name.substr(0, name.rfind('.')) : name);
}

std::optional<SplitName> SplitName::of(std::string_view path) {
  constexpr std::string_view kEnding = "-00000-of-00000.gguf";
  if (path.size() < kEnding.size()) return std::nullopt;
  SplitName name{std::string(path.substr(0, path.size() - kEnding.size()))};
  const char* ending = path.data() + name.stem.size();
  std::from_chars(ending + 1, ending + 6, name.number);
  std::from_chars(ending + 10, ending + 15, name.count);
  const bool fits =
      name.number >= 1 && name.number <= name.count && name.path_of(name.number) == path;
  return fits ? std::optional(name) : std::nullopt;
}

std::string SplitName::path_of(int part) const {
  return fmt::format("{}-{:05}-of-{:05}.gguf", stem, part, count);
}

}  // namespace minnow
