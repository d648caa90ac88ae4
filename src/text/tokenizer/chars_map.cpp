#include "text/tokenizer/chars_map.h"

#include <utf8proc.h>

#include <cstdint>
#include <cstring>
#include <optional>

#include "base/utf8.h"

namespace minnow::text {
namespace {

/// Longer clusters are looked up a character at a time.
constexpr size_t kLongestCluster = 5;
constexpr size_t kLongestReplacement = 256;  // NFKC's longest has 33 bytes.

uint32_t word_at(std::string_view bytes, size_t index) {
  uint32_t word = 0;
  if (index < bytes.size() / 4) std::memcpy(&word, bytes.data() + 4 * index, 4);
  return word;
}

/// The replacement for the shortest prefix of `key` that has one. A map is the size of a
/// double-array trie, the trie, and the zero-terminated replacements.
std::optional<std::string_view> look_up(std::string_view map, std::string_view key) {
  const size_t trie_bytes = word_at(map, 0);
  if (trie_bytes + 4 > map.size()) return std::nullopt;
  const std::string_view trie = map.substr(4, trie_bytes);
  const std::string_view strings = map.substr(4 + trie_bytes);
  const auto offset = [](uint32_t unit) { return (unit >> 10) << ((unit & 0x200) >> 6); };

  uint32_t node = offset(word_at(trie, 0));
  for (const char letter : key) {
    const auto byte = static_cast<uint8_t>(letter);
    node ^= byte;
    const uint32_t unit = word_at(trie, node);
    if (byte == 0 || (unit & 0x800000FF) != byte) break;
    node ^= offset(unit);
    if ((unit & 0x100) == 0) continue;
    const size_t start = word_at(trie, node) & 0x7FFFFFFF;
    if (start >= strings.size()) break;
    const std::string_view found = strings.substr(start, kLongestReplacement);
    return found.substr(0, found.find('\0'));
  }
  return std::nullopt;
}

std::string_view first_cluster(std::string_view text) {
  utf8proc_int32_t state = 0;
  Utf8Char previous = first_char(text);
  size_t end = previous.bytes;
  while (end < text.size()) {
    const Utf8Char next = first_char(text.substr(end));
    if (utf8proc_grapheme_break_stateful(static_cast<int32_t>(previous.code),
                                         static_cast<int32_t>(next.code), &state)) {
      break;
    }
    end += next.bytes;
    previous = next;
  }
  return text.substr(0, end);
}

}  // namespace

std::string apply_chars_map(std::string_view map, std::string_view text) {
  std::string out;
  while (!text.empty()) {
    std::string_view cluster = first_cluster(text);
    text.remove_prefix(cluster.size());
    if (const auto whole =
            cluster.size() <= kLongestCluster ? look_up(map, cluster) : std::nullopt) {
      out += *whole;
      continue;
    }
    while (!cluster.empty()) {
      const std::string_view character = cluster.substr(0, first_char(cluster).bytes);
      out += look_up(map, character).value_or(character);
      cluster.remove_prefix(character.size());
    }
  }
  return out;
}

}  // namespace minnow::text
