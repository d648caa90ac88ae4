#include "text/grammar/reply_grammar.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "text/grammar/json_rules.h"
#include "text/grammar/pattern.h"

namespace minnow::text::grammar {
namespace {

class ReplyGrammarBuilder {
 public:
  explicit ReplyGrammarBuilder(const ReplyRules& rules) : rules_(rules) {}

  Grammar build() {
    RuleId root = Grammar::kNothing;
    try {
      root = reply();
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(source_)) throw;
      throw error.within(source_);
    }
    if (!grammar_.finish(root)) {
      throw Error(ErrorCode::kInvalidArgument, "{}: no value fits it", source_);
    }
    return std::move(grammar_);
  }

 private:
  RuleId reply() {
    if (rules_.toolbox == nullptr) return in_channel(answer());
    const RuleId called = calls();
    const RuleId at_once = grammar_.sequence({spacing_.gap, called});
    if (rules_.must_call) return form().has_channel ? called : in_channel(at_once);
    const RuleId answered = rules_.schema != nullptr ? answer() : prose(called);
    if (form().has_channel) return grammar_.choice({called, in_channel(answered)});
    return in_channel(grammar_.choice({at_once, answered}));
  }

  [[nodiscard]] const CallForm& form() const { return *rules_.toolbox->form; }

  /// A piece of a form, whose tags must be written as tokens.
  RuleId framing(std::string_view text) { return grammar_.text(rules_.form.with_tag_bytes(text)); }

  /// After the header of the answer's channel, if the model has channels.
  RuleId in_channel(RuleId rule) {
    return grammar_.sequence({framing(rules_.form.reasoning->answer), rule});
  }

  RuleId answer() {
    source_ = "the schema";
    const Schema schema(*rules_.schema, source_, Unenforceable::kRefuse, grammar_.budget());
    return padded(JsonRules(schema, grammar_, speller_, spacing_).value({rules_.schema}));
  }

  // Space must be allowed at the end too, since many tokens join a line break to a last `"}`.
  RuleId padded(RuleId rule) { return grammar_.sequence({spacing_.gap, rule, spacing_.gap}); }

  RuleId without(std::string_view pattern) {
    return speller_.language(all_but(matching(pattern, grammar_.budget())), Spelling::kRaw);
  }

  /// Text that opens no call, though calls may follow it where the form has a tag.
  RuleId prose(RuleId called) {
    if (form().open.empty()) return without(R"(^\s*\{\s*"name")");
    Budget& budget = grammar_.budget();
    Language text = lacking(form().open, budget);
    if (form().may_lack_tag) text = both(text, lacking(form().close, budget), budget);
    return grammar_.sequence({speller_.language(text, Spelling::kRaw),
                              form().has_channel ? Grammar::kEmpty : grammar_.optional(called)});
  }

  RuleId calls() {
    std::vector<RuleId> tools;
    for (const Tool& tool : rules_.toolbox->tools) {
      if (rules_.only_tool.empty() || tool.name == rules_.only_tool) tools.push_back(call(tool));
    }
    const bool several = rules_.several_calls && !form().one_per_turn;
    RuleId inside = grammar_.choice(tools);
    if (form().is_list) {
      const RuleId more =
          several ? grammar_.repeat(grammar_.sequence({spacing_.comma, inside})) : Grammar::kEmpty;
      inside = grammar_.sequence({'[', padded(grammar_.sequence({inside, more})), ']'});
    }
    const RuleId one = grammar_.sequence({opening(), inside, closing(), spacing_.gap});
    return several && !form().is_list ? grammar_.repeat(one, {.least = 1}) : one;
  }

  RuleId opening() {
    if (form().open.empty() || form().has_channel) return Grammar::kEmpty;
    if (form().layout == CallLayout::kNamed) return framing(form().open);
    const RuleId tag = grammar_.sequence({framing(form().open), spacing_.gap});
    // Prose may turn out to be a call that lacks its opening tag, but only if it is a valid one.
    const bool may_be_prose = form().may_lack_tag && !rules_.must_call && rules_.schema == nullptr;
    return may_be_prose ? grammar_.optional(tag) : tag;
  }

  RuleId closing() {
    const RuleId tag = framing(form().close);
    return form().may_lack_tag ? grammar_.sequence({spacing_.gap, tag}) : tag;
  }

  RuleId optional_id() {
    if (form().before_id.empty()) return Grammar::kEmpty;
    const RuleId key = framing(form().before_id);
    const RuleId id =
        speller_.language(matching("^[A-Za-z0-9]{9}$", grammar_.budget()), Spelling::kRaw);
    return grammar_.optional(
        form().layout == CallLayout::kNamed
            ? grammar_.sequence({key, id})
            : grammar_.sequence({spacing_.comma, key, spacing_.colon, '"', id, '"'}));
  }

  RuleId call(const Tool& tool) {
    source_ = fmt::format("the schema of tool '{}'", tool.name);
    if (tool.strict || rules_.must_call)
      return call(tool, *tool.parameters, Unenforceable::kRefuse);
    try {
      return call(tool, *tool.parameters, Unenforceable::kIgnore);
    } catch (const Error&) {
      // Nothing was promised of this tool's arguments, so its schema must not fail the request.
      return call(tool, Json::object(), Unenforceable::kIgnore);
    }
  }

  RuleId call(const Tool& tool, const Json& parameters, Unenforceable policy) {
    const Schema schema(parameters, source_, policy, grammar_.budget());
    JsonRules json(schema, grammar_, speller_, spacing_, form().notation,
                   framing(form().notation.mark));
    if (form().layout == CallLayout::kArguments) return json.arguments();
    if (form().layout == CallLayout::kNamed) {
      return grammar_.sequence({framing(form().before_name), grammar_.text(tool.name),
                                optional_id(), framing(form().after_name), json.arguments()});
    }
    if (form().layout == CallLayout::kElements) {
      return grammar_.sequence({grammar_.text(fmt::format("{}{}>\n", kFunctionOpen, tool.name)),
                                tagged_arguments(tool, schema, json),
                                grammar_.text(kFunctionClose)});
    }
    const RuleId members = grammar_.sequence({grammar_.text(R"("name")"), spacing_.colon,
                                              grammar_.text(dump_json(tool.name)), spacing_.comma,
                                              grammar_.text(form().arguments_key), spacing_.colon,
                                              json.arguments(), optional_id()});
    return grammar_.sequence({'{', padded(members), '}'});
  }

  RuleId tagged_arguments(const Tool& tool, const Schema& schema, JsonRules& json) {
    const Language plain_names = matching(R"(^[^<>\n]+$)", grammar_.budget());
    const RuleId closing = grammar_.sequence({grammar_.text(kParameterClose), '\n'});
    const auto is_declared = [&](const Property& one) { return tool.declares(one.name); };
    std::vector<RuleId> ways;
    for (const Shape& shape : shapes_to_write(schema, {&schema.root()})) {
      if ((writable(schema, shape).types & kObject) == 0) continue;
      // The reader finds where a value ends without its closing tag, if it knows the next name.
      const bool names_are_known = !invites_other_keys(shape.parts) &&
                                   std::ranges::all_of(named_properties(shape.parts), is_declared);
      const RuleId ending = names_are_known ? grammar_.optional(closing) : closing;
      const auto member = [&](const Language& names, const Subschemas& schemas) {
        const Language name = both(names, plain_names, grammar_.budget());
        return grammar_.sequence({grammar_.text(kParameterOpen),
                                  speller_.language(name, Spelling::kRaw), '>', '\n',
                                  tagged_value(schema, json, schemas), '\n', ending});
      };
      ways.push_back(json.members(shape, Grammar::kEmpty, member));
    }
    return grammar_.choice(ways);
  }

  /// A string is written raw; null and the booleans as JSON or Python has them; the rest as JSON.
  RuleId tagged_value(const Schema& schema, JsonRules& json, const Subschemas& schemas) {
    std::vector<RuleId> ways{json.value(schemas, kAnyType & ~kString)};
    for (const Shape& shape : shapes_to_write(schema, schemas)) {
      ways.push_back(speller_.language(json.strings(shape, raw_values_), Spelling::kRaw));
      for (const Json* value : writable(schema, shape).values) {
        if (value->is_null()) ways.push_back(grammar_.text("None"));
        if (value->is_boolean()) ways.push_back(grammar_.text(*value == true ? "True" : "False"));
      }
    }
    return grammar_.choice(ways);
  }

  const ReplyRules& rules_;
  Grammar grammar_;
  Speller speller_{grammar_};
  const Spacing spacing_{grammar_};
  const Language raw_values_ = all_but(
      matching(R"(</parameter>|<parameter=|<function=|<tool_call>|</function>\s*</tool_call>)",
               grammar_.budget()));
  std::string source_;  // What is being read, for errors.
};

}  // namespace

Grammar reply_grammar(const ReplyRules& rules) { return ReplyGrammarBuilder(rules).build(); }

}  // namespace minnow::text::grammar
