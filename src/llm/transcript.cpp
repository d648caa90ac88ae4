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
  const auto [ours, theirs] = std::ranges::mismatch(pictures, other.pictures);
  if (ours != pictures.end()) rows = std::min(rows, ours->first);
  if (theirs != other.pictures.end()) rows = std::min(rows, theirs->first);
  return rows;
}

Transcript Transcript::prefix(int64_t rows) const {
  Transcript part{{ids.begin(), ids.begin() + rows}, pictures};
  std::erase_if(part.pictures, [&](const PictureRows& picture) { return picture.first >= rows; });
  return part;
}

Position Transcript::grid_position(int64_t row) const {
  int64_t skipped = 0;  // Rows so far that took no position of their own.
  for (const PictureRows& picture : pictures) {
    if (row < picture.first) break;
    if (row < picture.end()) {
      const auto start = static_cast<int32_t>(picture.first - skipped);
      const auto cell = static_cast<int32_t>(row - picture.first);
      return {start, start + cell / picture.width, start + cell % picture.width};
    }
    skipped += picture.size() - std::max(picture.height, picture.width);
  }
  const auto position = static_cast<int32_t>(row - skipped);
  return {position, position, position};
}

}  // namespace minnow::llm
