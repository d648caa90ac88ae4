#include "llm/transcript.h"

#include <algorithm>

namespace minnow::llm {

int64_t Transcript::common_prefix(const Transcript& other) const {
  constexpr int64_t kBlock = 256;  // Whole blocks compare many times faster than single ids.
  const int64_t most = std::min(size(), other.size());
  int64_t rows = 0;
  while (rows + kBlock <= most && std::equal(&ids[rows], &ids[rows] + kBlock, &other.ids[rows])) {
    rows += kBlock;
  }
  while (rows < most && ids[rows] == other.ids[rows]) ++rows;
  const auto [ours, theirs] = std::ranges::mismatch(media, other.media);
  if (ours != media.end()) rows = std::min(rows, ours->first);
  if (theirs != other.media.end()) rows = std::min(rows, theirs->first);
  return rows;
}

Transcript Transcript::prefix(int64_t rows) const {
  Transcript part{{ids.begin(), ids.begin() + rows}, media};
  std::erase_if(part.media, [&](const MediaSpan& span) { return span.first >= rows; });
  return part;
}

std::optional<RowRange> Transcript::mutual_rows(int64_t first, int64_t end) const {
  for (const MediaSpan& span : media) {
    if (!span.layout->mutual) continue;
    for (const RowRange& range : span.layout->embedded) {
      const int64_t start = span.first + range.first;
      if (start < end && start + range.count > first) return RowRange{start, range.count};
    }
  }
  return std::nullopt;
}

Position Transcript::position(int64_t row) const {
  int64_t skipped = 0;  // Rows so far that took no position of their own.
  for (const MediaSpan& span : media) {
    if (row < span.first) break;
    if (row < span.end()) {
      if (span.layout->positions.empty()) break;
      Position placed = span.layout->positions[row - span.first];
      for (int32_t& axis : placed) axis += static_cast<int32_t>(span.first - skipped);
      return placed;
    }
    skipped += span.size() - span.layout->advance;
  }
  const auto counted = static_cast<int32_t>(row - skipped);
  return {counted, counted, counted};
}

}  // namespace minnow::llm
