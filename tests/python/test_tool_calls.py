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


def test_a_template_without_tools_gets_the_generic_form(minnow, bin_dir, tmp_path):
    bundle = tiny_bundle(bin_dir, tmp_path / "model", family="qwen2")
    config = json.loads((bundle / "llm_config.json").read_text())
    config["jinja"] = {"chat_template": template(TEMPLATES[GENERIC])}
    (bundle / "llm_config.json").write_text(json.dumps(config))
    with Server(minnow, bundle) as server:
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
