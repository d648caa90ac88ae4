#include "llm/disk/state_folder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <optional>
#include <system_error>
#include <utility>

#include "base/files.h"
#include "base/mapped_file.h"

namespace minnow::llm {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 3> kKindEndings{".page", ".snapshot", ".digest"};
constexpr size_t kKeyDigits = 2 * sizeof(StateKey);

std::optional<StateName> parse_state_name(std::string_view text) {
  constexpr size_t kEndingAt = 2 * kKeyDigits + 1;
  if (text.size() < kEndingAt) return std::nullopt;
  const auto* ending = std::ranges::find(kKindEndings, text.substr(kEndingAt));
  if (ending == kKindEndings.end()) return std::nullopt;
  StateName name{static_cast<StateName::Kind>(ending - kKindEndings.begin())};
  const auto read_key = [&](size_t at, StateKey& key) {
    for (uint8_t& byte : key) {
      std::from_chars(&text[at], &text[at + 2], byte, 16);
      at += 2;
    }
  };
  read_key(0, name.from);
  read_key(kKeyDigits + 1, name.to);
  if (name.text() != text) return std::nullopt;
  return name;
}

}  // namespace

std::string StateName::text() const {
  return fmt::format("{:02x}-{:02x}{}", fmt::join(from, ""), fmt::join(to, ""),
                     kKindEndings[static_cast<size_t>(kind)]);
}

std::span<const StateName> names_from(const StateListing& listing, StateName::Kind kind,
                                      const StateKey& from) {
  const auto start = [](const StateName& name) { return std::pair(name.kind, name.from); };
  const auto found = std::ranges::equal_range(listing, std::pair(kind, from), {}, start);
  return {found.begin(), found.end()};
}

StateFolder::StateFolder(const fs::path& parent, int64_t limit_bytes)
    : path_(fs::absolute(parent) / "minnow-states"), limit_bytes_(limit_bytes) {
  secure();
  if (!os::is_writable(path_)) throw file_error(path_, "write");
}

// Whoever can read a state can recover its text, and whoever can write one can steer a reply.
void StateFolder::secure() const {
  make_folders(path_.parent_path(), FileAccess::kOwnerOnly);
  make_folders(path_, FileAccess::kOwnerOnly);
  if (!os::is_own_folder(path_)) {
    throw Error(ErrorCode::kIo,
                "{}: it is a link or another user's, so prompts would not be private there; choose "
                "another folder for the prompt cache",
                path_.string());
  }
  if (!os::make_private(path_)) throw file_error(path_, "make the folder private");
}

StateListing StateFolder::list() const {
  secure();
  StateListing listing;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error), end; entry != end; entry.increment(error)) {
    const std::optional<StateName> name = parse_state_name(entry->path().filename().string());
    std::error_code gone;
    if (name && entry->is_regular_file(gone) && !entry->is_symlink(gone)) listing.push_back(*name);
  }
  if (error) {
    throw Error(ErrorCode::kIo, "{}: cannot list the folder: {}", path_.string(), error.message());
  }
  std::ranges::sort(listing);
  return listing;
}

void StateFolder::touch(const StateName& name, fs::file_time_type now, int64_t row) const {
  std::error_code gone;                           // Another process may have removed it.
  constexpr std::chrono::nanoseconds kTick(100);  // Windows keeps no finer time.
  fs::last_write_time(path_of(name), now - row * kTick, gone);
}

void StateFolder::remove(const StateName& name) const {
  std::error_code gone;
  os::remove(path_of(name), gone);
}

void StateFolder::make_room(int64_t bytes, int64_t files) const {
  std::vector<std::pair<FileStamp, StateName>> stored;
  for (const StateName& name : list()) {
    if (const auto stamp = FileStamp::of(path_of(name))) stored.emplace_back(*stamp, name);
  }
  std::ranges::sort(stored, std::greater(), [](const auto& file) { return file.first.modified; });
  for (const auto& [stamp, name] : stored) {
    bytes += stamp.size;
    if (++files > kMaxFiles || (bytes > limit_bytes_ && name.kind != StateName::Kind::kDigest))
      remove(name);
  }
}

}  // namespace minnow::llm
