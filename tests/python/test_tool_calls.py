"""Tool calls: finding a template's form, parsing what models write, and enforcing calls."""

import importlib.metadata
import json

import pytest
from grammars import HINTS, Grammars, record, validator
from serving import Server, user
from tiny_models import tiny_bundle

BARE, TAGGED_JSON, TAGS, GENERIC = range(4)
TEMPLATES = {BARE: "llama3_2", TAGGED_JSON: "qwen3", TAGS: "qwen3_5_nothink", GENERIC: "smollm2"}
WEATHER = record(
    ["city"],
    city={"type": "string", "minLength": 1},
    days={"type": "integer", "minimum": 1, "maximum": 7},
    metric={"type": "boolean"},
    note={"anyOf": [{"type": "string", "maxLength": 30}, {"type": "null"}]},
    hours={"type": "array", "items": {"$ref": "#/properties/days"}},
    grade={"enum": ["1", 2]},
)
PARAMETERS = {"weather": WEATHER, "now": {"type": "object", "properties": {}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "", "parameters": schema}}
    for name, schema in PARAMETERS.items()
]
OSLO = ("weather", {"city": "Oslo", "days": 2})
NOW = ("now", {})


def template(name):
    path = importlib.metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")
    return path.read_text()


@pytest.fixture(scope="module")
def tools(bin_dir, tmp_path_factory):
    grammars = Grammars(bin_dir, tmp_path_factory.mktemp("grammars"))

    def ask(form, **request):
        return grammars(**{"template": template(TEMPLATES[form]), "tools": TOOLS, **request})

    return ask


def tags(name, **arguments):
    lines = "".join(f"<parameter={k}>\n{value}\n</parameter>\n" for k, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{lines}</function>\n</tool_call>"


def tagged(name, arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def bare(name, arguments):
    return json.dumps({"name": name, "parameters": arguments})


def decoded(parsed):
    return [(text, [(n, json.loads(args)) for n, args in calls]) for text, calls in parsed]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *((name, form) for form, name in TEMPLATES.items()),
        ("llama3_1", BARE),
        ("qwen2_5", TAGGED_JSON),
        ("qwen3_coder", TAGS),
        ("gemma3", GENERIC),
        ("glm4moe", GENERIC),
    ],
)
def test_the_form_comes_from_the_template(tools, name, form):
    assert tools(form, template=template(name), outputs=[])["form"] == form


CODE = 'if a < b:\n    print("</tool_call> }")\n'
CALLS = [
    (TAGS, "Checking now.\n\n" + tags("weather", city="Oslo", days=2), "Checking now.", [OSLO]),
    (TAGS, "<<" + tags("now") + "\n" + tags("now") + "\n", "<<", [NOW, NOW]),
    (TAGS, "A " + tags("now") + "\nB", "A B", [NOW]),
    (TAGS, tags("weather", city=123), "", [("weather", {"city": "123"})]),
    (TAGS, tags("weather", city=CODE), "", [("weather", {"city": CODE})]),
    (
        TAGS,
        tags("weather", city="None", metric=True, note=None, hours=[1, 2], grade=1, days="few"),
        "",
        [
            (
                "weather",
                {"city": "None", "metric": True, "note": None, "hours": [1, 2], "grade": "1"}
                | {"days": "few"},
            )
        ],
    ),
    (TAGS, tags("weather", city="Oslo", days=2).replace("\n", ""), "", [OSLO]),
    (TAGS, tags("weather", city="Oslo", days=2).split("</function>")[0], "", [OSLO]),
    (TAGS, tagged(*OSLO), "", [OSLO]),
    (TAGGED_JSON, "Use <tool_call> so: " + tagged(*OSLO), "Use <tool_call> so:", [OSLO]),
    (TAGGED_JSON, tagged("weather", {"city": CODE}), "", [("weather", {"city": CODE})]),
    (TAGGED_JSON, tagged("weather", json.dumps(OSLO[1]))[:-5], "", [OSLO]),
    (GENERIC, '<tool_call>[{"name": "now"}, {"name": "now"}]</tool_call>', "", [NOW, NOW]),
    (BARE, "\n" + bare("weather", {"city": "Oslo", "days": "2"}), "", [OSLO]),
    (
        BARE,
        bare(*NOW) + "; " + bare("weather", {"city": "}"}),
        "",
        [NOW, ("weather", {"city": "}"})],
    ),
]


@pytest.mark.parametrize(("form", "output", "content", "calls"), CALLS)
def test_calls_are_parsed_however_the_stream_is_cut(tools, form, output, content, calls):
    parsed = decoded(tools(form, outputs=[output])["parsed"])
    assert json.dumps(parsed) == json.dumps([(content, calls)])


def without(text, tag, index=0):
    parts = text.split(tag)
    return tag.join(parts[: index + 1]) + tag.join(parts[index + 1 :])


WHOLE_TAGS = tags("weather", city="Oslo", days=2)
ONE_TAG_SHORT = [
    *(
        (TAGS, without(WHOLE_TAGS, tag))
        for tag in ("<tool_call>\n", "\n</tool_call>", "</function>\n")
    ),
    *((TAGS, without(WHOLE_TAGS, "</parameter>\n", index)) for index in (0, 1)),
    *(
        (form, without(tagged(*OSLO), tag))
        for form in (TAGGED_JSON, GENERIC)
        for tag in ("<tool_call>\n", "\n</tool_call>")
    ),
]


@pytest.mark.parametrize(("form", "call"), ONE_TAG_SHORT)
def test_a_call_that_lacks_a_tag_is_a_call(tools, form, call):
    other = tags("now") if form == TAGS else tagged(*NOW)
    expected = {
        call: ("", [OSLO]),
        f"{call}\nDone.": ("Done.", [OSLO]),
        f"Checking.\n\n{call}\n": ("Checking.", [OSLO]),
        "Checking." + call.replace("\n", ""): ("Checking.", [OSLO]),
        f"Both.\n{call}\n{other}": ("Both.", [OSLO, NOW]),
        f"Both.\n{other}\n{call}": ("Both.", [NOW, OSLO]),
        f"Twice.\n{call}\n{call}": ("Twice.", [OSLO, OSLO]),
    }
    assert decoded(tools(form, outputs=list(expected))["parsed"]) == list(expected.values())


@pytest.mark.parametrize(
    ("form", "write"), [(TAGS, tags), (TAGGED_JSON, lambda name: tagged(name, {}))]
)
def test_examples_and_unknown_tools_stay_content(tools, form, write):
    unopened, unclosed = (without(write("now"), tag) for tag in ("<tool_call>", "</tool_call>"))
    outputs = [
        f"Write {unopened.strip()} to get the time.",
        f"Like this:\n```{unopened}\n```",
        f"Like this:\n{unclosed}That is all.",
        "Checking." + without(write("unknown"), "<tool_call>"),
        without(unopened, "</tool_call>"),
        '{"name": "Ada"} and <function=now> are no calls.',
    ]
    assert tools(form, outputs=outputs)["parsed"] == [[output, []] for output in outputs]
    before = [outputs[0], outputs[-1], 'Not {"name": "now", nor <function=now><parameter=a>.']
    parsed = tools(form, outputs=[f"{text}\n{write('now')}" for text in before])["parsed"]
    assert decoded(parsed) == [(text, [NOW]) for text in before]


def test_a_value_may_quote_a_call(tools):
    city = f"{tags('now')} or <parameter=city> or <parameter=days>"
    parsed = tools(TAGS, outputs=[tags("weather", city=city, days=2)])["parsed"]
    assert decoded(parsed) == [("", [("weather", {"city": city, "days": 2})])]


@pytest.mark.parametrize(("form", "call"), [ONE_TAG_SHORT[i] for i in (0, 3, 4, 5, 7)])
def test_a_guided_call_may_lack_a_tag_only_if_it_is_valid(tools, form, call):
    texts = [f"Checking.\n{text}" for text in (call, call.replace("2", "9"))]
    assert tools(form, texts=texts)["accepted"] == [True, False]


def test_the_server_streams_a_call_that_lacks_its_opening_tag(minnow, vision_bundle):
    say = "Checking.\n" + without(WHOLE_TAGS, "<tool_call>\n")
    fields = {"model": "any", "messages": user("Hi"), "tools": TOOLS, "extra_body": {"say": say}}
    with Server.driver(minnow, vision_bundle) as server:
        whole = server.openai.chat.completions.create(**fields)
        with server.openai.chat.completions.stream(**fields) as stream:
            streamed = stream.get_final_completion()
    for choice in (whole.choices[0], streamed.choices[0]):
        calls = [call.function for call in choice.message.tool_calls]
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", "Checking.")
        assert [(call.name, json.loads(call.arguments)) for call in calls] == [OSLO]


@pytest.mark.parametrize("form", TEMPLATES)
def test_what_is_no_call_is_content(tools, form):
    outputs = [
        "  Plain 🦦 text <tool_ca \n",
        "<tool_call>",
        "<tool_call>\n{broken}\n</tool_call> after",
        tagged("unknown", {}),
        tagged("now", [1]),
        tags("unknown"),
        tags("weather", city="Oslo").split("</function>")[0],
        bare("unknown", {}),
        '{"name": "now"}',
        bare(*OSLO)[:-1],
    ]
    parsed = tools(form, outputs=outputs, cut_short=True)["parsed"]
    assert parsed == [[output, []] for output in outputs]


@pytest.mark.parametrize("form", TEMPLATES)
@pytest.mark.parametrize("only", ["", "weather"])
def test_required_calls_are_valid_and_come_at_once(tools, form, only):
    hints = [*HINTS, *["\n</parameter>\n"] * 3, "None", "</tool_call>"]
    result = tools(form, must_call=True, only_tool=only, walks=30, hints=hints)
    assert len(result["parsed"]) == 30
    names = set()
    for content, calls in decoded(result["parsed"]):
        assert not content
        assert calls
        for name, arguments in calls:
            names.add(name)
            validator(PARAMETERS[name]).validate(arguments)
    assert names == ({only} if only else set(PARAMETERS))


@pytest.mark.parametrize(
    ("form", "write"),
    [(BARE, bare), (TAGGED_JSON, tagged), (TAGS, lambda name, values: tags(name, **values))],
)
def test_grammars_take_calls_as_templates_write_them(tools, form, write):
    good = write("weather", {"city": "Oslo", "metric": False, "hours": [1, 2]})
    texts = [good, write("weather", {"city": "Oslo", "days": 9}), "Hello {", '{"n":1}']
    assert tools(form, texts=texts, must_call=True)["accepted"] == [True, False, False, False]
    assert tools(form, texts=texts)["accepted"] == [True, False, True, True]
    answer = record(n={"type": "integer"})
    assert tools(form, texts=texts, schema=answer)["accepted"] == [True, False, False, True]


def test_only_binding_schemas_are_refused(tools):
    tool = {"name": "pick", "parameters": record(a={"uniqueItems": True})}
    assert tools(GENERIC, tools=[tool], texts=[tagged("pick", {"a": [1]})])["accepted"] == [True]
    words = "tool 'pick', at /properties/a: 'uniqueItems'"
    assert words in tools(GENERIC, tools=[tool], must_call=True)["error"]
    assert words in tools(GENERIC, tools=[{**tool, "strict": True}])["error"]


@pytest.mark.parametrize(
    "flaw", [{"type": None}, {"requried": ["a"]}, {"required": True}, {"$ref": "#/no"}]
)
def test_a_flawed_tool_that_is_not_strict_fails_no_request(tools, flaw):
    tool = {"name": "pick", "parameters": record(a=flaw)}
    request = {"texts": [tagged("pick", {"a": 1})], "schema": record(n={})}
    assert tools(GENERIC, tools=[tool], **request)["accepted"] == [True]
    assert "tool 'pick'" in tools(GENERIC, tools=[{**tool, "strict": True}], **request)["error"]


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        ({}, "tools must be a list"),
        ([3], "tools[0]: a tool must be an object"),
        ([{"function": {"name": 3}}], "tools[0]: function.name"),
        ([{"name": "a", "parameters": []}], "function.parameters"),
        ([*TOOLS, TOOLS[0]], "tools[2]: an earlier tool is named 'weather'"),
    ],
)
def test_malformed_tools_are_refused(tools, listed, words):
    assert words in tools(TAGS, tools=listed)["error"]


@pytest.fixture(scope="module")
def generic_bundle(bin_dir, tmp_path_factory):
    bundle = tiny_bundle(bin_dir, tmp_path_factory.mktemp("generic") / "model", family="qwen2")
    config = json.loads((bundle / "llm_config.json").read_text())
    config["jinja"] = {"chat_template": template(TEMPLATES[GENERIC])}
    (bundle / "llm_config.json").write_text(json.dumps(config))
    return bundle


def test_a_template_without_tools_gets_the_generic_form(minnow, generic_bundle):
    with Server(minnow, generic_bundle) as server:
        named = {"type": "function", "function": {"name": "now"}}
        reply = server.chat(tools=TOOLS, tool_choice=named, max_tokens=200)
        message = reply["choices"][0]["message"]
        assert [call["function"] for call in message["tool_calls"]] == [
            {"name": "now", "arguments": "{}"}
        ]
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "9"}
        later = server.chat(messages=[*user("Hi"), message, result], tools=TOOLS)["usage"]
        assert later["prompt_tokens_details"]["cached_tokens"] > len(json.dumps(WEATHER)) // 2
        as_text = [{"role": "assistant", "content": tagged(*NOW)}]
        as_text += user("The tool returned:\n9")
        same = server.chat(messages=[*user("Hi"), *as_text], tools=TOOLS)["usage"]
        assert same["prompt_tokens"] == later["prompt_tokens"]
        assert same["prompt_tokens_details"]["cached_tokens"] == later["prompt_tokens"] - 1


def test_the_only_tool_is_called_by_its_arguments_alone(minnow, generic_bundle):
    days = {"type": "integer", "description": "How far ahead", "maximum": 7}
    schema = record(["city"], city={"$ref": "#/$defs/City"}, days=days)
    function = {"name": "weather", "parameters": {**schema, "$defs": {"City": {"enum": ["Oslo"]}}}}
    fields = {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}
    with Server.driver(minnow, generic_bundle) as server:
        for extra in ({}, {"say": json.dumps(OSLO[1], indent=2)}):
            message = server.chat(**fields, **extra, max_tokens=200)["choices"][0]["message"]
            (call,) = (call["function"] for call in message["tool_calls"])
            assert (call["name"], json.loads(call["arguments"])["city"]) == ("weather", "Oslo")
        assert '- days (integer, optional, {"maximum":7}): How far ahead' in server.last_prompt
        assert '{"$defs":{"City":{"enum":["Oslo"]}}}' in server.last_prompt
