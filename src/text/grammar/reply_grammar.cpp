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
    if (rules_.toolbox == nullptr) return answer();
    if (rules_.must_call) return grammar_.sequence({spacing_.gap, calls()});
    const RuleId called = calls();
    return grammar_.choice({grammar_.sequence({spacing_.gap, called}),
                            rules_.schema != nullptr ? answer() : prose(called)});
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
    if (rules_.toolbox->form == CallForm::kBareJson) return without(R"(^\s*\{\s*"name")");
    return grammar_.sequence({without("</?tool_call>"), grammar_.optional(called)});
  }

  RuleId calls() {
    std::vector<RuleId> tools;
    for (const Tool& tool : rules_.toolbox->tools) {
      if (rules_.only_tool.empty() || tool.name == rules_.only_tool) tools.push_back(call(tool));
    }
    const RuleId any = grammar_.choice(tools);
    if (has_no_tags(rules_.toolbox->form)) return grammar_.sequence({any, spacing_.gap});
    RuleId opening = grammar_.sequence({grammar_.text(kCallOpen), spacing_.gap});
    // Prose may turn out to be a call that lacks its opening tag, but only if it is a valid one.
    if (!rules_.must_call && rules_.schema == nullptr) opening = grammar_.optional(opening);
    const RuleId one =
        grammar_.sequence({opening, any, spacing_.gap, grammar_.text(kCallClose), spacing_.gap});
    return rules_.several_calls ? grammar_.repeat(one, {.least = 1}) : one;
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
    JsonRules json(schema, grammar_, speller_, spacing_);
    const CallForm form = rules_.toolbox->form;
    if (form == CallForm::kArguments) return json.value({&schema.root()}, kObject);
    if (form == CallForm::kTags) {
      return grammar_.sequence({grammar_.text(fmt::format("{}{}>\n", kFunctionOpen, tool.name)),
                                tagged_arguments(tool, schema, json),
                                grammar_.text(kFunctionClose)});
    }
    const char* key = form == CallForm::kBareJson ? R"("parameters")" : R"("arguments")";
    const RuleId members =
        grammar_.sequence({grammar_.text(R"("name")"), spacing_.colon,
                           grammar_.text(dump_json(tool.name)), spacing_.comma, grammar_.text(key),
                           spacing_.colon, json.value({&schema.root()}, kObject)});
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
