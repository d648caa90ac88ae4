#include "hub/names.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/file.h"
#include "hub/hub.h"

namespace minnow::hub {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kMaxWordBytes = 96;
constexpr size_t kMaxPathBytes = 1024;

/// The hub's rule for an owner or a model. "--" stands for the slash in the cache's folder names.
bool is_word(std::string_view word) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
  return !word.empty() && word.size() <= kMaxWordBytes &&
         word.find_first_not_of(kAllowed) == kNowhere && word.find_first_not_of(".-") == 0 &&
         word.find_last_not_of(".-") == word.size() - 1 && word.find("--") == kNowhere &&
         word.find("..") == kNowhere;
}

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == kNowhere;
}

/// The QUANT may come before the revision or after it, since Git allows no colon in one.
std::optional<ModelName> read_name(std::string_view text) {
  const auto part_after = [&](char mark, char other) -> std::optional<std::string> {
    const size_t start = text.find(mark);
    if (start == kNowhere) return std::nullopt;
    return std::string(text.substr(start + 1, text.find(other, start) - start - 1));
  };
  const std::string_view repository = text.substr(0, text.find_first_of(":@"));
  const size_t slash = repository.find('/');
  const std::optional<std::string> revision = part_after('@', ':');
  const std::optional<std::string> quant = part_after(':', '@');
  if (slash == kNowhere || !is_word(repository.substr(0, slash)) ||
      !is_word(repository.substr(slash + 1)) || std::ranges::count(text, ':') > 1 ||
      !is_inner_path(revision.value_or("main")) || !is_inner_path(quant.value_or("latest"))) {
    return std::nullopt;
  }
  return ModelName{std::string(repository), revision, quant == "latest" ? "" : quant.value_or("")};
}

}  // namespace

std::string ModelName::text() const {
  return repository + (quant.empty() ? "" : ":" + quant) + (revision ? "@" + *revision : "");
}

bool is_model_name(std::string_view text) { return read_name(text).has_value(); }

ModelName parse_name(std::string_view text) {
  if (std::optional<ModelName> name = read_name(text)) return *std::move(name);
  throw Error(ErrorCode::kInvalidArgument,
              "'{}' is not a hub name; write owner/name, owner/name:QUANT or owner/name@revision",
              text);
}

bool is_inner_path(std::string_view path) {
  const auto is_control = [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; };
  if (path.size() > kMaxPathBytes || std::any_of(path.begin(), path.end(), is_control))
    return false;
  const std::string framed = fmt::format("/{}/", path);
  return framed.find("//") == kNowhere && framed.find("/./") == kNowhere &&
         framed.find("/../") == kNowhere && os::has_plain_names(path);
}

bool is_sha1(std::string_view text) { return text.size() == 40 && is_hex(text); }
bool is_sha256(std::string_view text) { return text.size() == 64 && is_hex(text); }

}  // namespace minnow::hub
