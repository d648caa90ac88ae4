#include "base/spelling.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "base/ascii.h"

namespace minnow {
namespace {

std::string letters_of(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return letters;
}

}  // namespace

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, diagonal + 1});
    }
  }
  return row.back();
}

bool is_misspelling(std::string_view given, std::string_view name) {
  if (given == name || given.size() > 2 * name.size()) return false;
  const std::string typed = letters_of(given);
  const std::string meant = letters_of(name);
  if (meant.size() < 4) return typed == meant;
  // Two slips turn a short word into another word, unless they only swap letters.
  const bool allows_two = meant.size() >= 8 || std::ranges::is_permutation(typed, meant);
  return edit_distance(typed, meant) <= (allows_two ? 2U : 1U);
}

}  // namespace minnow
