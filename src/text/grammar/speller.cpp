#include "text/grammar/speller.h"

#include "base/utf8.h"
#include "text/grammar/pattern.h"

namespace minnow::text::grammar {
namespace {

/// The range's characters all have encodings of one length.
void add_utf8_spans(CharRange range, std::vector<std::vector<ByteSpan>>& rows) {
  for (int bits = 6; bits <= 18 && range.first > 0x7F; bits += 6) {
    const char32_t low = (char32_t{1} << bits) - 1;
    if (range.first >> bits == range.last >> bits) break;
    if ((range.first & low) == 0 && (range.last & low) == low) continue;
    const char32_t cut = (range.first & low) != 0 ? (range.first | low) + 1 : range.last & ~low;
    add_utf8_spans({range.first, cut - 1}, rows);
    return add_utf8_spans({cut, range.last}, rows);
  }
  std::string first;
  std::string last;
  append_utf8(first, range.first);
  append_utf8(last, range.last);
  std::vector<ByteSpan>& row = rows.emplace_back();
  for (size_t i = 0; i < first.size(); ++i) {
    row.push_back({static_cast<uint8_t>(first[i]), static_cast<uint8_t>(last[i])});
  }
}

/// What follows the backslash.
std::string shortest_escape(char32_t code) {
  const size_t named = std::string_view("'\"\\\b\f\n\r\t").find(static_cast<char>(code));
  if (named != std::string_view::npos) return {"'\"\\bfnrt"[named]};
  return fmt::format("u{:04x}", static_cast<uint32_t>(code));
}

}  // namespace

std::vector<std::vector<ByteSpan>> utf8_spans(const CharSet& chars) {
  constexpr CharRange kByLength[] = {
      {0, 0x7F}, {0x80, 0x7FF}, {0x800, 0xD7FF}, {0xE000, 0xFFFF}, {0x10000, kLastChar}};
  std::vector<std::vector<ByteSpan>> rows;
  for (const CharRange length : kByLength) {
    for (const CharRange range : common(chars, {length})) add_utf8_spans(range, rows);
  }
  return rows;
}

RuleId Speller::character(const CharSet& chars, Spelling spelling) {
  const auto [entry, added] = characters_.try_emplace({chars, spelling});
  if (!added) return entry->second;
  const char32_t quote = spelling == Spelling::kInSingleQuotes ? U'\'' : U'"';
  const CharSet escaped{{0, 0x1F}, {quote, quote}, {'\\', '\\'}};
  std::vector<RuleId> ways;
  if (spelling == Spelling::kRaw) {
    for (const std::vector<ByteSpan>& row : utf8_spans(chars)) {
      RuleId rest = Grammar::kEmpty;
      for (size_t i = row.size(); i-- > 0;) rest = grammar_.sequence({grammar_.byte(row[i]), rest});
      ways.push_back(rest);
    }
  } else {
    ways.push_back(character(common(chars, inverse(escaped)), Spelling::kRaw));
    const bool is_free = spelling == Spelling::kInJsonString && inverse(chars).empty();
    const RuleId escape = is_free ? any_escape() : escapes(common(chars, escaped));
    ways.push_back(grammar_.sequence({'\\', escape}));
  }
  std::erase(ways, Grammar::kNothing);
  if (ways.empty()) return entry->second = Grammar::kNothing;
  return entry->second = ways.size() == 1 ? ways[0] : grammar_.choice(ways);
}

RuleId Speller::escapes(const CharSet& chars) {
  std::vector<std::string> texts;
  for (const CharRange range : chars) {
    for (char32_t code = range.first; code <= range.last; ++code) {
      texts.push_back(shortest_escape(code));
    }
  }
  if (texts.empty()) return Grammar::kNothing;
  return language(one_of(texts, grammar_.budget()), Spelling::kRaw);
}

// A surrogate comes only in a pair, which counts as one character.
RuleId Speller::any_escape() {
  constexpr std::string_view kEscape =
      R"(^(["\\/bfnrt]|u([0-9a-cefA-CEF][0-9a-fA-F]|[dD][0-7]|)"
      R"([dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F])[0-9a-fA-F]{2})$)";
  return language(matching(kEscape, grammar_.budget()), Spelling::kRaw);
}

RuleId Speller::language(const Language& language, Spelling spelling) {
  std::vector<RuleId> rules(language.states.size());
  for (RuleId& rule : rules) rule = grammar_.choice();
  for (size_t state = 0; state < rules.size(); ++state) {
    if (language.states[state].accepts) grammar_.extend(rules[state], Grammar::kEmpty);
    std::map<int32_t, CharSet> by_target;
    for (const Language::Edge& edge : language.states[state].edges) {
      by_target[edge.to].push_back(edge.chars);
    }
    for (const auto& [target, chars] : by_target) {
      const RuleId one = character(normalised(chars), spelling);
      grammar_.extend(rules[state], grammar_.sequence({one, rules[target]}));
    }
  }
  return rules[0];
}

}  // namespace minnow::text::grammar
