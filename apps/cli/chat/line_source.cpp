#include "cli/chat/line_source.h"

#include <algorithm>
#include <vector>

#include "base/utf8.h"
#include "cli/format.h"

namespace minnow::cli {

Completion complete_line(const LineEditor::Completer& completer, std::string_view typed) {
  std::vector<std::string> choices = completer(typed);
  std::erase_if(choices, [&](const std::string& one) { return !one.starts_with(typed); });
  if (choices.empty()) return {};
  std::string shared = choices.front();
  for (const std::string& one : choices) {
    shared.erase(std::ranges::mismatch(shared, one).in1, shared.end());
  }
  while (!is_valid_utf8(shared)) shared.pop_back();
  if (shared.size() > typed.size()) return {.addition = shared.substr(typed.size())};
  if (choices.size() == 1) return {};
  std::string listing;
  for (const std::string& one : choices)
    listing += harmless(one.substr(typed.rfind(' ') + 1)) + "  ";
  return {.listing = listing};
}

}  // namespace minnow::cli
