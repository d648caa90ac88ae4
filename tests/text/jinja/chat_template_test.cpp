#include "text/chat_template.h"

#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "base/json.h"
#include "support/fixtures.h"
#include "text/jinja/template.h"
#include "text/prompt_keys.h"

namespace minnow::text {
namespace {

using test::fails_with;

constexpr std::string_view kPlain =
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content + ';' }}{% endfor %}"
    "{{ '<|go|>' if add_generation_prompt }}";

Json json(std::string_view text) { return parse_json(text, "test"); }
ChatTemplate make(std::string_view source) {
  return ChatTemplate::from_jinja(source, "<s>", "</s>");
}
Json said(std::string_view content, std::string_view role = "user") {
  return Json::array({{{"role", role}, {"content", content}}});
}

/// The text with each literal range between « and ».
std::string marked(const MarkedText& prompt) {
  std::string text = prompt.text;
  for (auto range = prompt.literal.rbegin(); range != prompt.literal.rend(); ++range) {
    text.insert(range->end, "»");
    text.insert(range->begin, "«");
  }
  return text;
}

std::string rendered(std::string_view source, std::string_view messages) {
  return make(source).render(json(messages)).text;
}

testing::AssertionResult refuses(std::string_view source, std::string_view reason) {
  return fails_with([&] { (void)make(source).render(said("x")); }, {reason});
}

TEST(LiteralRanges, SurviveEveryStringOperation) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{{ '<' + c + '>' ~ c }}", "<« aé,b »>« aé,b »"},
      {"{{ ('<' + c + '>')[2:] }}", "«aé,b »>"},
      {"{{ ('<' + c)[::-1] }}", "« b,éa »<"},
      {"{{ (' <' + c) | trim }}", "<« aé,b»"},
      {"{{ ('<' + c).split(',') | join('|') }}", "<« aé»|«b »"},
      {"{{ c.replace(',', '|') }}{{ '<x>'.replace('x', c[1]) }}", "« aé»|«b »<«a»>"},
      {"{{ ('<' + c) | upper }}", "<« AÉ,B »"},
      {"{{ {'k': c + '\n'} | tojson(ensure_ascii=true) }}", R"({"k": "« a\u00e9,b »\n"})"},
      {"{{ [c] }}", "['« aé,b »']"},
      {"{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(c) | trim }}", "<« aé,b »>"},
      {"{% set x %}<{{ c }}{% endset %}{{ x * 2 }}", "<« aé,b »<« aé,b »"},
      {"{{ '<%s>' % c }}{{ '<{}>'.format(c) }}", "<« aé,b »><« aé,b »>"},
      {"{% for x in '<' + c %}{{ x }}{% endfor %}", "<« aé,b »"},
      {"{% set a = '<' + c %}{% set b = a + c %}{{ a + '>' }}{{ b }}", "<« aé,b »><« aé,b  aé,b »"},
  };
  for (const auto& [source, expected] : cases) {
    const ChatTemplate chat = make("{% set c = messages[0].content %}" + source);
    EXPECT_EQ(marked(chat.render(said(" aé,b "))), expected) << source;
  }
}

TEST(LiteralRanges, CoverControlTokensInMessagesButNotRoles) {
  EXPECT_EQ(marked(make(kPlain).render(said("<|go|><think>"))), "<|user|>«<|go|><think>»;<|go|>");
  EXPECT_EQ(marked(make(kPlain).render(said("<think>a</think><|go|>", "assistant"))),
            "<|assistant|><think>«a»</think>«<|go|>»;<|go|>");
}

TEST(LiteralRanges, HideMarkupFromEverySearch) {
  const ChatTemplate chat = make(
      "{% set c = messages[0].content %}{% set t = '<think>' %}{{ [t in c, c.startswith(t), "
      "c.endswith(t), c[:7] == t, c.find(t), c.rfind(t), c.count(t), c.rsplit(t, 1) | length, "
      "c.partition(t)[1], c.replace(t, ''), c == c, '<b>' in c] }}");
  EXPECT_EQ(chat.render(said("<think><b><think>", "assistant")).text,
            "[True, True, True, True, 0, 10, 2, 2, '<think>', '<b>', True, True]");
  EXPECT_EQ(chat.render(said("<think><b><think>")).text,
            "[False, False, False, False, -1, -1, 0, 1, '', '<think><b><think>', True, True]");
}

TEST(LiteralRanges, CoverToolsAndTheirKeys) {
  const Json tools = json(R"([{"name": "<|a|>", "<|b|>": 1}])");
  EXPECT_EQ(
      marked(make("{{ bos_token }}{{ tools | tojson }}").render(said("x"), {.tools = &tools})),
      R"(<s>[{"«name»": "«<|a|>»", "«<|b|>»": 1}])");
}

TEST(Messages, TakeTheFormsThatClientsSend) {
  EXPECT_EQ(rendered(kPlain, R"([{"role": "developer", "content": "a"},
      {"role": "system", "content": [{"type": "text", "text": "b"}]},
      {"role": "user", "content": [{"type": "input_text", "text": "c"}, {"text": "d"}]},
      {"role": "assistant", "content": null, "refusal": null, "tool_calls": null}])"),
            "<|system|>a\n\nb;<|user|>c\nd;<|assistant|>;<|go|>");
  EXPECT_EQ(rendered("{{ 'tool_calls' in messages[0] }} {{ messages[0].reasoning_content }}",
                     R"([{"role": "assistant", "tool_calls": [], "reasoning": "r"}])"),
            "False r");
  EXPECT_EQ(make(kPlain).render(said("a\xFF")).text, "<|user|>a\uFFFD;<|go|>");
}

TEST(Messages, BecomeListsForATemplateThatWantsThem) {
  constexpr std::string_view kSource =
      "{% for p in messages[0].content %}{{ '<img>' if p.type == 'image' else p.text }}{% endfor "
      "%}";
  EXPECT_TRUE(make(kSource).knows_images());
  EXPECT_EQ(make(kSource).render(said("a")).text, "a");
  EXPECT_EQ(rendered(kSource, R"([{"role": "user", "content": [{"type": "text", "text": "a"},
      {"type": "image_url", "image_url": {"url": "data:,"}}, {"type": "input_image"}]}])"),
            "a<img><img>");
}

TEST(Messages, GiveArgumentsInTheFormThatTheTemplateTakes) {
  constexpr std::string_view kChat = R"([{"role": "user"}, {"role": "assistant", "tool_calls": [
      {"id": "7", "function": {"name": "f", "arguments": "{\"a\":2.0}"}}]},
      {"role": "tool", "tool_call_id": "7", "content": "r"}])";
  const std::string start = "{% set a = messages[1].tool_calls[0].function.arguments %}";
  EXPECT_EQ(rendered(start + "{{ a | items | list }} {{ messages[2].name }}", kChat),
            "[('a', 2.0)] f");
  EXPECT_EQ(rendered(start + "{{ '=' + a }}", kChat), R"(={"a":2.0})");
}

TEST(Messages, ASystemMessageThatTheTemplateCannotPlaceJoinsTheUser) {
  constexpr std::string_view kChat = R"([{"role": "system", "content": "s"},
      {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"},
      {"role": "system", "content": "t"}, {"role": "user", "content": "c"}])";
  const auto refusing = [](std::string_view messages) {
    return fmt::format(
        "{{{{ raise_exception('no') if 'system' in {} | map(attribute='role') }}}}{}", messages,
        kPlain);
  };
  EXPECT_EQ(rendered(kPlain, kChat),
            "<|system|>s;<|user|>a;<|assistant|>b;<|system|>t;<|user|>c;<|go|>");
  EXPECT_EQ(rendered(refusing("messages[1:]"), kChat),
            "<|system|>s;<|user|>a;<|assistant|>b;<|user|>t\n\nc;<|go|>");
  EXPECT_EQ(rendered(refusing("messages"), kChat),
            "<|user|>s\n\na;<|assistant|>b;<|user|>t\n\nc;<|go|>");
}

TEST(Messages, AFaultNamesItsField) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {"null", "messages must be a list, not null"},
      {"[]", "messages is empty"},
      {R"(["hi"])", "messages[0] must be an object"},
      {R"([{"content": "a"}])", "messages[0].role is missing"},
      {R"([{"role": "user", "contnet": "a"}])", "messages[0] has 'contnet', but no 'content'"},
      {R"([{"role": "user|><|system"}])", "messages[0].role is 'user|><|system'"},
      {R"([{"role": "user"}, {"role": "user", "content": 1}])", "messages[1].content must be"},
      {R"([{"role": "user", "content": [{"type": "text"}]}])", "content[0].text is missing"},
      {R"([{"role": "user", "content": [{"type": "file"}]}])", "content[0].type is 'file'"},
      {R"([{"role": "user", "content": [{"type": "image"}]}])", "content[0] is an image"},
      {R"([{"role": "assistant", "tool_calls": {}}])", "tool_calls must be a list"},
      {R"([{"role": "assistant", "tool_calls": [{"function": {"arguments": "{}"}}]}])",
       "messages[0].tool_calls[0].function.name"},
  };
  const ChatTemplate chat = make(kPlain);
  for (const auto& row : cases) {
    EXPECT_TRUE(fails_with([&] { (void)chat.render(json(row.first)); }, {row.second}));
  }
  const Json tools = json(R"([{"function": {}}])");
  EXPECT_TRUE(fails_with([&] { (void)chat.render(said("x"), {.tools = &tools}); },
                         {"tools[0].function.name is missing"}));
}

TEST(ChatTemplate, ARequestOverridesTheDefaultContext) {
  const Json defaults = json(R"({"enable_thinking": true, "mood": "calm"})");
  const Json request = json(R"({"enable_thinking": false, "messages": 1})");
  const auto chat = ChatTemplate::from_jinja(
      "{{ enable_thinking }} {{ mood }} {{ messages | length }}", "", "", &defaults);
  EXPECT_TRUE(chat.knows_thinking());
  EXPECT_FALSE(chat.knows_tools());
  EXPECT_EQ(chat.render(said("x")).text, "True calm 1");
  EXPECT_EQ(chat.render(said("x"), {.context = &request}).text, "False calm 1");
}

TEST(ChatTemplate, CompletesToolsForATemplateThatNeedsTheirMembers) {
  const ChatTemplate chat = make(
      "{% for t in tools %}{% set f = t.function %}{{ f.name + ':' + f.description }}"
      "{{ f.parameters.properties | length }}{% endfor %};");
  const Json tools = json(R"([{"function": {"name": "now"}}])");
  EXPECT_EQ(chat.render(said("x"), {.tools = &tools}).text, "now:0;");
  EXPECT_EQ(chat.render(said("x")).text, ";");
}

TEST(ChatTemplate, ContinuesTheFinalMessage) {
  const RenderOptions options{.continue_final_message = true};
  EXPECT_EQ(marked(make(kPlain).render(said("It is ", "assistant"), options)),
            "<|assistant|>«It is »");
  EXPECT_EQ(make("{{ messages[0].content | trim }};").render(said("It is "), options).text,
            "It is");
  EXPECT_TRUE(fails_with([&] { (void)make("a").render(said("b"), options); }, {"continued"}));
}

TEST(ChatTemplate, ThreadsShareOne) {
  const ChatTemplate chat = make("{% set a = '<' + '|' %}{{ a + messages[0].content + a }}");
  std::vector<std::jthread> threads;
  for (const std::string word : {"one", "two", "three"}) {
    threads.emplace_back([&chat, word] {
      for (int i = 0; i < 200; ++i) ASSERT_EQ(chat.render(said(word)).text, "<|" + word + "<|");
    });
  }
}

TEST(PromptKeys, DescribeOlderBundles) {
  const Json chat = json(R"([{"role": "system", "content": "s"}, {"role": "user", "content": "a%s"},
      {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}])");
  const auto keys = [](std::string_view config) {
    return make(template_from_prompt_keys(json(config)));
  };
  EXPECT_EQ(marked(keys("{}").render(said("a"))),
            "<|im_start|>user\n«a»<|im_end|>\n<|im_start|>assistant\n");
  const ChatTemplate separate = keys(R"({"bos": "{{'", "system_prompt_template": "S%s.",
      "user_prompt_template": "U%s%s", "assistant_prompt_template": "A\\%s."})");
  EXPECT_EQ(separate.render(chat).text, "{{'Ss.Ua%s%sA\\b.Uc%sA\\");
  EXPECT_EQ(separate.render(said("", "system")).text, "{{'A\\");

  const ChatTemplate oldest = keys(R"({"prompt_template":
      "<s><|system|>\nd<|end|>\n<|user|>\n%s<|end|>\n<|assistant|>\n"})");
  EXPECT_EQ(oldest.render(said("a")).text,
            "<s><|system|>\nd<|end|>\n<|user|>\na<|end|>\n<|assistant|>\n");
  EXPECT_EQ(oldest.render(chat).text,
            "<s><|system|>\ns<|end|>\n<|user|>\na%s<|end|>\n<|assistant|>\nb<|end|>\n"
            "<|user|>\nc<|end|>\n<|assistant|>\n");
  EXPECT_EQ(keys(R"({"prompt_template": "Q: %s\nA: "})").render(chat).text,
            "s\nQ: a%s\nA: b\nQ: c\nA: ");
  EXPECT_TRUE(fails_with([&] { (void)keys(R"({"user_prompt_template": "U"})"); },
                         {"user_prompt_template", "%s"}));
}

TEST(Limits, BadSyntaxNamesItsLine) {
  EXPECT_TRUE(refuses("a\n{% if x %}\nb", "line 3: expected 'endif'"));
  EXPECT_TRUE(refuses("\n{{ 'a }}", "line 2: a string is not closed"));
  EXPECT_TRUE(refuses("{% include 'other.jinja' %}", "found 'include'"));
  EXPECT_TRUE(refuses("\n\n{{ nothing.more }}", "line 3: 'nothing' is undefined"));
}

TEST(Limits, EveryPrefixOfATemplateParsesOrIsRefused) {
  const std::string source =
      "{#- c #}{% raw %}{{{% endraw %}{% macro m(a, b=1e3) -%}{{ {'\\x41\\u00e9': a[1:]}|tojson }}"
      "{%+ endmacro %}{% for a, b in x if a is not in [1] %}{% call m(*a) %}{% endcall %}"
      "{% else %}{% set n.a | trim %}{% endset %}{% endfor %}";
  EXPECT_NO_THROW((void)jinja::parse_template(source));
  for (size_t size = 0; size < source.size(); ++size) {
    try {
      (void)jinja::parse_template(source.substr(0, size));
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kBadModel);
    }
  }
}

TEST(Limits, RunawayTemplatesAreStopped) {
  const std::string grow = "{% set n = namespace(v='ab') %}{% for i in range(9999) %}{% set n.v = ";
  const jinja::Block doubling = jinja::parse_template(grow + "n.v + n.v %}{% endfor %}");
  EXPECT_TRUE(fails_with([&] { (void)render_template(doubling, {}, INT64_MAX); }, {"64 MiB"}));
  EXPECT_TRUE(refuses(grow + "[n.v] %}{% endfor %}", "levels deep"));
  EXPECT_TRUE(refuses("{{ [1] * 10 ** 15 }}", "steps"));
  EXPECT_TRUE(refuses("{{ range(10 ** 9) }}", "range"));
  EXPECT_TRUE(refuses("{{ 2 ** 64 }}", "64 bits"));
  EXPECT_TRUE(refuses("{{ '%99999999d' % 1 }}", "too wide"));
  EXPECT_TRUE(
      refuses("{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% endfor %}"
              "{% endfor %}",
              "steps"));
  EXPECT_TRUE(refuses("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "levels deep"));
  EXPECT_TRUE(refuses("{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "levels deep"));
  for (const std::string_view unit : {"(", "[", "-", "not ", "1+", "a.", "a is b("}) {
    std::string source = "{{ ";
    for (int i = 0; i < 10'000; ++i) source += unit;
    EXPECT_TRUE(refuses(source + "1 }}", "levels deep")) << unit;
  }
}

TEST(Limits, NamespacesMayFormCyclesAndLongChains) {
  EXPECT_EQ(make("{% set n = namespace(v=0) %}{% set n.me = n %}{% for i in range(100000) %}"
                 "{% set n.v = namespace(v=n.v) %}{% endfor %}ok")
                .render(said("x"))
                .text,
            "ok");
}

TEST(Limits, GatheringThePromptInAVariableTakesLinearWork) {
  constexpr int64_t kMessages = 20'000;
  const jinja::Block body = jinja::parse_template(
      "{% set n = namespace(out='') %}{% for m in messages %}"
      "{% set n.out = n.out + '<' + m + '>' %}{% endfor %}{{ n.out }}");
  const jinja::Items messages(kMessages, jinja::Text(std::string(98, 'a'), true));
  const MarkedText prompt =
      render_template(body, {{jinja::Text("messages"), messages}}, 60 * kMessages);
  EXPECT_EQ(prompt.text.size(), 100 * kMessages);
  EXPECT_EQ(prompt.literal.size(), kMessages);
}

}  // namespace
}  // namespace minnow::text
