#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace minnow::text {

/// The bytes from `begin` up to, but not including, `end`.
struct ByteRange {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

/// A prompt that remembers which of its bytes came from messages rather than from the template, so
/// that a control token typed in a message stays text.
struct MarkedText {
  std::string text;
  std::vector<ByteRange> literal;  // Sorted and disjoint.
};

}  // namespace minnow::text
