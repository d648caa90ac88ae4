#include "text/grammar/dictation.h"

#include <optional>

#include "base/ascii.h"

namespace minnow::text::grammar {
namespace {

constexpr size_t kLongestDictation = 128;  // In bytes.

/// The only byte, apart from padding, that may come next.
std::optional<char> sole_next_byte(Automaton& automaton, StateId state) {
  if (automaton.accepts(state)) return std::nullopt;
  std::optional<char> only;
  for (int code = 0; code < 256; ++code) {
    const auto byte = static_cast<char>(code);
    if (automaton.step(state, static_cast<uint8_t>(code)) == Automaton::kDead) continue;
    if (automaton.blanks_are_padding(state) && trimmed({&byte, 1}).empty()) continue;
    if (only) return std::nullopt;
    only = byte;
  }
  return only;
}

/// The white space that last stood between `before` and `after`.
std::optional<std::string_view> latest_gap(std::string_view text, char before, char after) {
  for (size_t at = text.rfind(before); at != std::string_view::npos;
       at = text.substr(0, at).rfind(before)) {
    const std::string_view rest = text.substr(at + 1);
    const std::string_view next = trimmed_start(rest);
    if (next.starts_with(after)) return rest.substr(0, rest.size() - next.size());
  }
  return std::nullopt;
}

/// The white space that is likely still to come between `text` and `after`.
std::string likely_gap(std::string_view text, char after) {
  const std::string_view solid = trimmed_end(text);
  if (solid.empty()) return {};
  const char before = solid.back();
  std::string_view usual = before == ':' || before == ',' ? " " : "";
  if (before == ',') {
    // An object's second member is indented like its first.
    const std::string_view first = latest_gap(solid, '{', after).value_or("");
    if (!first.empty()) usual = first;
  }
  const std::string_view gap = latest_gap(solid, before, after).value_or(usual);
  const std::string_view begun = text.substr(solid.size());
  return std::string(gap.starts_with(begun) ? gap.substr(begun.size()) : "");
}

}  // namespace

std::string dictation(Automaton& automaton, StateId state, std::string_view written) {
  std::string text(written);
  while (text.size() < written.size() + kLongestDictation) {
    const std::optional<char> byte = sole_next_byte(automaton, state);
    if (!byte) break;
    std::string piece = automaton.blanks_are_padding(state) ? likely_gap(text, *byte) : "";
    piece += *byte;
    if (automaton.step(state, piece) == Automaton::kDead) piece = *byte;
    state = automaton.step(state, piece);
    text += piece;
  }
  return text.substr(written.size());
}

}  // namespace minnow::text::grammar
