#include "text/grammar/json_rules.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "text/grammar/pattern.h"
#include "text/grammar/validation.h"

namespace minnow::text::grammar {
namespace {

// Counting characters beside a pattern multiplies its states, so a far limit is brought nearer.
constexpr int32_t kMaxCountedStates = 20'000;
constexpr int32_t kLeastCountedLength = 256;

Count less_by(Count count, int32_t done) {
  return {std::max(count.least - done, 0),
          count.most == kUnbounded ? kUnbounded : count.most - done};
}

/// `count` items with separators between them, and before the first if `follows`.
RuleId separated(Grammar& grammar, RuleId item, RuleId separator, Count count, bool follows) {
  const RuleId later = grammar.sequence({separator, item});
  if (follows) return grammar.repeat(later, count);
  const RuleId some = grammar.sequence({item, grammar.repeat(later, less_by(count, 1))});
  return count.least == 0 ? grammar.optional(some) : some;
}

/// Adds the keys that `propertyNames` lists, as pydantic's dict[Enum, T] does, so that each is
/// written at most once. A repeated key would replace the value that it had.
void add_listed_names(const Schema& schema, const Subschemas& parts, std::vector<Property>& named) {
  constexpr size_t kMaxListedNames = 1000;
  Subschemas name_schemas;
  for (const Json* part : parts) {
    if (const Json* names = keyword(*part, "propertyNames")) name_schemas.push_back(names);
  }
  if (name_schemas.empty() || !invites_other_keys(parts)) return;
  for (const Shape& names : shapes_of(schema, name_schemas)) {
    const Writable written = writable(schema, names);
    for (const Json* value : written.values) {
      if (!value->is_string() || named.size() >= kMaxListedNames) continue;
      const auto& name = value->get_ref<const std::string&>();
      if (std::ranges::count(named, name, &Property::name) == 0) named.push_back({name});
    }
  }
}

}  // namespace

JsonRules::JsonRules(const Schema& schema, Grammar& grammar, Speller& speller,
                     const Spacing& spacing, const Notation& notation, RuleId mark)
    : schema_(schema),
      grammar_(grammar),
      speller_(speller),
      spacing_(spacing),
      notation_(notation),
      mark_(mark) {
  if (writes(Notation::Kind::kMarked)) unmarked_ = lacking(notation.mark, grammar.budget());
  if (!writes(Notation::Kind::kJson)) {
    plain_names_ = matching(R"(^[^\s"'<>:=,(){}\[\]]+$)", grammar.budget());
  }
}

RuleId JsonRules::arguments() {
  if (!writes(Notation::Kind::kPython)) return value({&schema_.root()}, kObject);
  const auto member = [&](const Language& names, const Subschemas& schemas) {
    return grammar_.sequence({bare_key(names), '=', value(schemas)});
  };
  std::vector<RuleId> ways;
  for (const Shape& shape : shapes_to_write(schema_, {&schema_.root()})) {
    if ((writable(schema_, shape).types & kObject) == 0) continue;
    ways.push_back(enclosed('(', members(shape, spacing_.comma, member), ')'));
  }
  return grammar_.choice(ways);
}

// Inner values wait in a list, so that a long chain of references cannot exhaust the stack.
RuleId JsonRules::value(const Subschemas& parts, Types types) {
  const auto [entry, added] = values_.try_emplace({parts, types});
  if (!added) return entry->second;
  entry->second = grammar_.choice();
  unfilled_.emplace_back(&entry->first, entry->second);
  if (std::exchange(filling_, true)) return entry->second;
  while (!unfilled_.empty()) {
    const auto [request, rule] = unfilled_.back();
    unfilled_.pop_back();
    for (const Shape& shape : shapes_to_write(schema_, request->first)) {
      grammar_.extend(rule, shape_rule(shape, request->second));
    }
  }
  filling_ = false;
  return entry->second;
}

RuleId JsonRules::shape_rule(const Shape& shape, Types types) {
  const Writable written = writable(schema_, shape);
  std::vector<const Json*> listed;
  for (const Json* value : written.values) {
    if ((type_of(*value) & types) != 0) listed.push_back(value);
  }
  std::vector<RuleId> ways{constants(listed)};
  for (const Json* value : listed) {
    if (value->is_structured() && !value->empty()) ways.push_back(spaced_value(*value));
  }
  types &= written.types;
  if ((types & kNumber) != 0) ways.push_back(number_rule(shape.parts));
  if ((types & kString) != 0) ways.push_back(string_rule(shape));
  if ((types & kArray) != 0) ways.push_back(array_rule(shape.parts));
  if ((types & kObject) != 0) ways.push_back(object_rule(shape));
  return grammar_.choice(ways);
}

// Those of the values that have no parts.
RuleId JsonRules::constants(const std::vector<const Json*>& values) {
  std::vector<std::string> texts;
  std::vector<std::string> to_quote;
  for (const Json* value : values) {
    if (value->is_structured() && !value->empty()) continue;
    if (value->is_string() && !writes(Notation::Kind::kJson)) {
      to_quote.push_back(*value);
      continue;
    }
    texts.push_back(dump_json(*value));
    // Gemma's template prints null as Python does.
    if (value->is_null() && !writes(Notation::Kind::kJson)) texts.emplace_back("None");
    if (value->is_boolean() && writes(Notation::Kind::kPython)) {
      texts.emplace_back(*value == true ? "True" : "False");
    }
  }
  const RuleId plain = speller_.language(one_of(texts, grammar_.budget()), Spelling::kRaw);
  if (to_quote.empty()) return plain;
  return grammar_.choice({plain, quoted(one_of(to_quote, grammar_.budget()))});
}

RuleId JsonRules::spaced_value(const Json& value) {
  if (!value.is_structured() || value.empty()) {
    return writes(Notation::Kind::kJson) ? grammar_.text(dump_json(value)) : constants({&value});
  }
  RuleId rest = Grammar::kEmpty;
  for (auto entry = value.rbegin(); entry != value.rend(); ++entry) {
    if (entry != value.rbegin()) rest = grammar_.sequence({spacing_.comma, rest});
    rest = grammar_.sequence({spaced_value(*entry), rest});
    if (value.is_array()) continue;
    const RuleId name = writes(Notation::Kind::kJson)
                            ? grammar_.text(dump_json(entry.key()))
                            : key(one_of({&entry.key(), 1}, grammar_.budget()));
    rest = grammar_.sequence({name, spacing_.colon, rest});
  }
  return value.is_array() ? enclosed('[', rest, ']') : enclosed('{', rest, '}');
}

RuleId JsonRules::enclosed(RuleId opening, RuleId contents, RuleId closing) {
  return grammar_.sequence({opening, spacing_.gap, contents, spacing_.gap, closing});
}

RuleId JsonRules::number_rule(const Subschemas& parts) {
  const auto [entry, added] = numbers_.try_emplace(number_rules(parts));
  if (added) {
    entry->second = speller_.language(numbers(entry->first, grammar_.budget()), Spelling::kRaw);
  }
  return entry->second;
}

RuleId JsonRules::quoted(const Language& language, Spelling spelling) {
  if (writes(Notation::Kind::kMarked)) {
    const Language inside = both(language, unmarked_, grammar_.budget());
    return grammar_.sequence({mark_, speller_.language(inside, Spelling::kRaw), mark_});
  }
  const RuleId json = grammar_.sequence({'"', speller_.language(language, spelling), '"'});
  if (!writes(Notation::Kind::kPython) || spelling == Spelling::kCanonical) return json;
  const RuleId inside = speller_.language(language, Spelling::kInSingleQuotes);
  return grammar_.choice({json, grammar_.sequence({'\'', inside, '\''})});
}

RuleId JsonRules::key(const Language& names) {
  return writes(Notation::Kind::kMarked) ? bare_key(names) : quoted(names);
}

// A name that holds the notation's punctuation must be quoted all the same.
RuleId JsonRules::bare_key(const Language& names) {
  Budget& budget = grammar_.budget();
  const RuleId bare = speller_.language(both(names, plain_names_, budget), Spelling::kRaw);
  const Language others = both(names, all_but(plain_names_), budget);
  return others.empty() ? bare : grammar_.choice({bare, quoted(others)});
}

RuleId JsonRules::string_rule(const Shape& shape) {
  const auto is_free = [&](const Json* part) { return schema_.languages(*part).empty(); };
  if (writes(Notation::Kind::kMarked) || !std::ranges::all_of(shape.parts, is_free)) {
    return quoted(strings(shape, writes(Notation::Kind::kMarked) ? unmarked_ : any_text()));
  }
  const auto between = [&](RuleId quote, Spelling spelling) {
    const RuleId any = speller_.character({{0, kLastChar}}, spelling);
    return grammar_.sequence({quote, grammar_.repeat(any, count_of(shape.parts, "Length")), quote});
  };
  const RuleId json = between('"', Spelling::kInJsonString);
  if (!writes(Notation::Kind::kPython)) return json;
  return grammar_.choice({json, between('\'', Spelling::kInSingleQuotes)});
}

Language JsonRules::strings(const Shape& shape, const Language& within) {
  Budget& budget = grammar_.budget();
  const Writable written = writable(schema_, shape);
  if ((written.types & kString) == 0) {
    std::vector<std::string> texts;
    for (const Json* value : written.values) {
      if (value->is_string()) texts.push_back(*value);
    }
    return both(within, one_of(texts, budget), budget);
  }
  Language language =
      both(within, string_language(schema_, shape.parts).value_or(any_text()), budget);
  Count length = count_of(shape.parts, "Length");
  if (length == Count()) return language;
  if (length.most != kUnbounded) {
    const auto room = static_cast<int32_t>(kMaxCountedStates / language.states.size());
    length.most = std::min(length.most, std::max({room, kLeastCountedLength, length.least}));
  }
  return with_length(language, length, budget);
}

RuleId JsonRules::array_rule(const Subschemas& parts) {
  const Count count = count_of(parts, "Items");
  if (count.least > count.most) return Grammar::kNothing;
  const auto unique =
      std::ranges::find_if(parts, [](const Json* part) { return wants_unique_items(*part); });
  if (unique != parts.end() && count.most > 1) {
    if (const std::optional<RuleId> item = set_item(parts, count.least)) {
      return enclosed(grammar_.sequence({'[', Grammar::kSetMark}),
                      separated(grammar_, *item, spacing_.comma, count, false), ']');
    }
    schema_.refuse(**unique,
                   "'uniqueItems' cannot be enforced here; the items must all have one schema, of "
                   "strings, integers or listed plain values, with enough of them for 'minItems'");
  }
  const auto prefix = static_cast<int32_t>(std::min<size_t>(prefix_length(parts), count.most));
  RuleId rest = separated(grammar_, value(item_schemas(parts, prefix)), spacing_.comma,
                          less_by(count, prefix), prefix > 0);
  for (int32_t i = prefix - 1; i >= 0; --i) {
    rest = grammar_.sequence(
        {i > 0 ? spacing_.comma : Grammar::kEmpty, value(item_schemas(parts, i)), rest});
    if (i >= count.least) rest = grammar_.optional(rest);
  }
  return enclosed('[', rest, ']');
}

// DistinctItems compares texts, so a value must have only one. Unset if that cannot be arranged, or
// if there might not be `least` values.
std::optional<RuleId> JsonRules::set_item(const Subschemas& parts, int32_t least) {
  if (prefix_length(parts) > 0) return std::nullopt;
  Budget& budget = grammar_.budget();
  std::vector<RuleId> ways;
  std::vector<std::string> listed;
  std::vector<std::string> to_mark;
  bool enough = false;
  for (const Shape& shape : shapes_of(schema_, item_schemas(parts, 0))) {
    const Writable written = writable(schema_, shape);
    if ((written.types & ~(kString | kInteger)) != 0) return std::nullopt;
    for (const Json* value : written.values) {
      if (value->is_structured()) return std::nullopt;
      if (value->is_string() && writes(Notation::Kind::kMarked)) to_mark.push_back(*value);
      const bool has_needless_point = value->is_number_float() && type_of(*value) == kInteger;
      listed.push_back(has_needless_point ? fmt::format("{:.0f}", value->get<double>() + 0.0)
                                          : dump_json(*value));
    }
    if ((written.types & kString) != 0) {
      const Language texts = strings(shape, any_text());
      enough |= texts.has_at_least(least, budget);
      ways.push_back(quoted(texts, Spelling::kCanonical));
    }
    if ((written.types & kInteger) != 0) {
      const Language texts = numbers(number_rules(shape.parts), budget);
      enough |= texts.has_at_least(least, budget);
      ways.push_back(speller_.language(texts, Spelling::kRaw));
    }
  }
  if (!enough && !one_of(listed, budget).has_at_least(least, budget)) return std::nullopt;
  if (!to_mark.empty()) {
    std::erase_if(listed, [](const std::string& text) { return text.starts_with('"'); });
    ways.push_back(quoted(one_of(to_mark, budget)));
  }
  ways.push_back(speller_.language(one_of(listed, budget), Spelling::kRaw));
  return grammar_.choice(ways);
}

RuleId JsonRules::object_rule(const Shape& shape) {
  const auto member = [&](const Language& names, const Subschemas& schemas) {
    return grammar_.sequence({key(names), spacing_.colon, value(schemas)});
  };
  return enclosed('{', members(shape, spacing_.comma, member), '}');
}

RuleId JsonRules::members(const Shape& shape, RuleId separator, MemberRule member) {
  std::vector<Property> named = named_properties(shape.parts);
  add_listed_names(schema_, shape.parts, named);
  const Count count = count_of(shape.parts, "Properties");
  // What only a dependency or a narrowing requires holds no other property back. Nor does any in a
  // marked notation, whose models write keys in the order of the alphabet.
  std::set<std::string> leading;
  for (const Json* part : shape.parts) {
    if (schema_.is_derived(*part) || writes(Notation::Kind::kMarked)) continue;
    for (const Json& name : entries_of(*part, "required")) leading.insert(name.get<std::string>());
  }
  std::vector<RuleId> parts;
  std::vector<Presence> presences;
  for (const Property& property : named) {
    const auto takes_name = [&](const Json* part) {
      const Json* names = keyword(*part, "propertyNames");
      return names == nullptr || fits(schema_, property.name, *names);
    };
    parts.push_back(std::ranges::all_of(shape.parts, takes_name)
                        ? member(one_of({&property.name, 1}, grammar_.budget()),
                                 property_schemas(schema_, shape.parts, property.name))
                        : Grammar::kNothing);
    const Presence if_required =
        leading.contains(property.name) ? Presence::kLeading : Presence::kRequired;
    presences.push_back(property.required ? if_required : Presence::kOptional);
  }
  parts.push_back(other_members(shape, named, member));
  presences.push_back(Presence::kRepeatable);
  // Other keys might repeat, so only one of them can count towards a minimum.
  if (parts.back() != Grammar::kNothing && count.least > std::ssize(parts)) {
    schema_.fail(*shape.parts[0], "'minProperties' cannot be enforced on keys that are not listed");
  }
  return grammar_.members(std::move(parts), std::move(presences), separator, count);
}

// Each pattern splits the keys that are not named into those that match it and those that do not.
RuleId JsonRules::other_members(const Shape& shape, const std::vector<Property>& named,
                                MemberRule member) {
  if (!invites_other_keys(shape.parts)) return Grammar::kNothing;
  struct Keys {
    Language names;
    Subschemas schemas;
    bool matched = false;  // By a pattern of the part in hand.
  };
  Budget& budget = grammar_.budget();
  std::vector<std::string> taken(named.size());
  std::ranges::transform(named, taken.begin(), &Property::name);
  std::vector<Keys> classes{{all_but(one_of(taken, budget))}};
  Subschemas name_schemas;
  for (const Json* part : shape.parts) {
    if (const Json* names = keyword(*part, "propertyNames")) name_schemas.push_back(names);
    for (const auto& entry : entries_of(*part, "patternProperties").items()) {
      const Language* pattern = schema_.pattern(entry.key());
      for (size_t i = classes.size(); pattern != nullptr && i-- > 0;) {
        Keys matches{both(classes[i].names, *pattern, budget), classes[i].schemas, true};
        matches.schemas.push_back(&entry.value());
        classes[i].names = both(classes[i].names, all_but(*pattern), budget);
        classes.push_back(std::move(matches));
      }
      std::erase_if(classes, [](const Keys& keys) { return keys.names.empty(); });
    }
    const Json* other = keyword(*part, "additionalProperties");
    for (Keys& keys : classes) {
      if (!std::exchange(keys.matched, false) && other != nullptr) keys.schemas.push_back(other);
    }
  }
  std::vector<RuleId> ways;
  for (const Shape& names : shapes_of(schema_, name_schemas)) {
    for (const Keys& keys : classes)
      ways.push_back(member(strings(names, keys.names), keys.schemas));
  }
  return grammar_.choice(ways);
}

}  // namespace minnow::text::grammar
