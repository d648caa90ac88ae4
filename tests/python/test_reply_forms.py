"""Reasoning and calls in the forms of gpt-oss, Gemma, LFM2 and Mistral.

Each model is tiny and random, with its family's tags as control tokens. The templates are the
published ones, or short ones that write the same where trl has none.
"""

import json
from dataclasses import dataclass

import pytest
from grammars import HINTS, Grammars, record, validator
from prompting import published_template
from serving import CHAT, Server, chat_body, user
from test_jinja import ENVIRONMENT
from test_tool_calls import decoded
from tiny_models import patch_keys, tiny_checkpoint
from tokenizers import Tokenizer

CITY = {"type": "string", "maxLength": 12, "description": "Where."}
WEATHER = record(
    ["days", "city"],
    days={"type": "integer", "minimum": 1, "maximum": 7},
    city=CITY,
    metric={"type": "boolean"},
    unit={"type": "string", "enum": ["it's", "C"]},
    at=record(["hour"], hour={"type": "integer", "minimum": 0, "maximum": 23}),
    tags={"type": "array", "items": {"enum": ["a b", "a"]}, "uniqueItems": True},
)
PARAMETERS = {"weather": WEATHER, "weather_now": record()}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Says.", "parameters": schema}}
    for name, schema in PARAMETERS.items()
]
ARGUMENTS = {"at": {"hour": 9}, "city": 'Ås, "}]', "days": 2, "metric": True}
OSLO, NOW = ("weather", ARGUMENTS), ("weather_now", {})
AS_JSON = json.dumps({"days": 2, "city": ARGUMENTS["city"], **ARGUMENTS}, ensure_ascii=False)
AS_MARKED = '{at:{hour:9},city:<|"|>Ås, "}]<|"|>,days:2,metric:true}'
AS_PYTHON = """(days=2, city='Ås, "}]', at={"hour": 9}, metric=True)"""

TURNS = """{{ tools | tojson if tools }}{% for m in messages %}[{{ m.role }}]
{%- if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}
{{- '[THINK]' + p.thinking + '[/THINK]' if p.type == 'thinking' else p.text }}
{%- endfor %}{% endif %}
{%- if m.tool_calls %}CALLS{% endif %}</s>{% endfor %}[assistant]"""
NINE = "{{ raise_exception('id') if c.id | length != 9 }}"
MISTRAL_LIST = TURNS.replace(
    "CALLS",
    "[TOOL_CALLS][{% for c in m.tool_calls %}" + NINE + "{{ (c.function | tojson)[:-1] }}"
    ', "id": "{{ c.id }}"}{{ ", " if not loop.last }}{% endfor %}]',
)
MISTRAL_IDS = TURNS.replace(
    "CALLS",
    "{% for c in m.tool_calls %}" + NINE + "[TOOL_CALLS]{{ c.function.name }}[CALL_ID]{{ c.id }}"
    "[ARGS]{{ c.function.arguments | tojson }}{% endfor %}",
)
FUNCTION_GEMMA = TURNS.replace(
    "CALLS",
    "{% for c in m.tool_calls %}<start_function_call>call:{{ c.function.name }}{{ '{' }}"
    "{% for k, v in c.function.arguments | dictsort %}{{ k }}:"
    "{{ '<escape>' + v + '<escape>' if v is string else v | tojson }}{{ ',' if not loop.last }}"
    "{% endfor %}}<end_function_call>{% endfor %}",
)
# Like the one that MNN's exporter puts in place of Gemma 4's, it knows no tools and no thinking.
GEMMA_BARE = """{% for m in messages if m.role != 'tool' %}<|turn>{{ m.role }}
{{ m.content }}<turn|>{% endfor %}<|turn>model
"""

GEMMA_TAGS = '<|turn> <turn|> <|channel> <channel|> <|think|> <|tool_call> <tool_call|> <|"|>'
GEMMA_TAGS += " <|tool_response> <tool_response|> <|tool> <tool|>"
GEMMA_CALLS = (
    f"<|tool_call>call:weather{AS_MARKED}<tool_call|>"
    "<|tool_call>call:weather_now{}<tool_call|><|tool_response>"
)
GEMMA_THOUGHT = "<|channel>thought\n", "\n<channel|>"
LFM_TAGS = "<|im_start|> <|im_end|> <|tool_call_start|> <|tool_call_end|> <think> </think>"
LFM_CALLS = f"<|tool_call_start|>[weather{AS_PYTHON}, weather_now()]<|tool_call_end|>"
MISTRAL_TAGS = "</s> [TOOL_CALLS] [ARGS] [CALL_ID] [THINK] [/THINK]"
MISTRAL_THOUGHT = "[THINK]", "[/THINK]"


@dataclass
class Family:
    template: str  # Jinja, or the name of one of trl's.
    tags: str
    thought: tuple[str, str]
    calls: str  # Of OSLO, and of NOW unless it makes one call at a time.
    answer: str = ""  # What an answer begins with.

    @property
    def jinja(self):
        return self.template if "{" in self.template else published_template(self.template)

    @property
    def called(self):
        return [OSLO, NOW] if "weather_now" in self.calls else [OSLO]


FAMILIES = {
    "gpt-oss": Family(
        "gptoss",
        "<|start|> <|channel|> <|constrain|> <|message|> <|end|> <|call|> <|return|>",
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
        f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{AS_JSON}<|call|>",
        "<|channel|>final<|message|>",
    ),
    "gemma4": Family("gemma4_v5", GEMMA_TAGS, GEMMA_THOUGHT, GEMMA_CALLS),
    "gemma4-bare": Family(GEMMA_BARE, GEMMA_TAGS, GEMMA_THOUGHT, GEMMA_CALLS),
    "functiongemma": Family(
        FUNCTION_GEMMA,
        "</s> <start_function_call> <end_function_call> <escape> <start_function_response>",
        ("<think>", "</think>"),
        GEMMA_CALLS.replace("<|tool_call>", "<start_function_call>")
        .replace("<tool_call|>", "<end_function_call>")
        .replace('<|"|>', "<escape>")
        .replace("<|tool_response>", "<start_function_response>"),
    ),
    "lfm2": Family("lfm2", LFM_TAGS, ("<think>", "</think>"), LFM_CALLS),
    "lfm2.5": Family("lfm2_2_5_v4", LFM_TAGS, ("<think>", "</think>"), LFM_CALLS),
    "mistral": Family(
        "mistral_medium_3_5",
        MISTRAL_TAGS,
        MISTRAL_THOUGHT,
        f"[TOOL_CALLS]weather[ARGS]{AS_JSON}[TOOL_CALLS]weather_now[ARGS]{{}}",
    ),
    "mistral-ids": Family(
        MISTRAL_IDS,
        MISTRAL_TAGS,
        MISTRAL_THOUGHT,
        f"[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{AS_JSON}[TOOL_CALLS]weather_now[ARGS]{{}}",
    ),
    "mistral-list": Family(
        MISTRAL_LIST,
        MISTRAL_TAGS,
        MISTRAL_THOUGHT,
        f'[TOOL_CALLS] [{{"name": "weather", "arguments": {AS_JSON}, "id": "a1b2c3d4e"}}, '
        '{"name": "weather_now", "arguments": {}}]',
    ),
}
each_family = pytest.mark.parametrize("name", FAMILIES)


@pytest.fixture(scope="module")
def models(bin_dir, tmp_path_factory):
    folders = {}
    for name, family in FAMILIES.items():
        folder = tiny_checkpoint(bin_dir, tmp_path_factory.mktemp("forms") / name, layers=1)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.add_special_tokens(family.tags.split())
        tokenizer.save(str(folder / "tokenizer.json"))
        patch_keys(folder / "tokenizer_config.json", chat_template=family.jinja)
        folders[name] = folder
    return folders


@pytest.fixture(scope="module")
def server(minnow, models):
    with Server.driver(minnow, *models.values()) as running:
        yield running


def token_id(folder, tag):
    return Tokenizer.from_file(str(folder / "tokenizer.json")).token_to_id(tag)


def reply(server, name, **fields):
    return server.chat(model=name, **{"max_tokens": 400, **fields})["choices"][0]["message"]


def calls_in(message):
    functions = [call["function"] for call in message.get("tool_calls", [])]
    return [(one["name"], json.loads(one["arguments"])) for one in functions]


def streamed(server, name, **fields):
    """The reasoning, the content and the calls that a stream adds up to."""
    body = chat_body(model=name, max_tokens=400, stream=True, **fields)
    deltas = [c["delta"] for e in server.post(CHAT, body).events for c in e.get("choices", [])]
    calls = {}
    for piece in (call for delta in deltas for call in delta.get("tool_calls", [])):
        call = calls.setdefault(piece["index"], {"name": "", "arguments": ""})
        for key in call:
            call[key] += piece["function"].get(key, "")
    return (
        "".join(delta.get("reasoning_content", "") for delta in deltas),
        "".join(delta.get("content", "") for delta in deltas),
        calls_in({"tool_calls": [{"function": call} for call in calls.values()]}),
    )


@each_family
def test_reasoning_answers_and_calls_come_apart(server, name):
    family = FAMILIES[name]
    thought = "Hm [a] <b>.".join(family.thought)
    answer = f"{thought}{family.answer}Use f(x) or [1]."
    assert streamed(server, name, say=answer) == ("Hm [a] <b>.", "Use f(x) or [1].", [])
    assert streamed(server, name, say=answer, tools=TOOLS)[1] == "Use f(x) or [1]."
    expected = ("Hm [a] <b>.", "", family.called)
    assert streamed(server, name, say=thought + family.calls, tools=TOOLS) == expected


@each_family
def test_a_reply_goes_back_into_the_history(server, name):
    family = FAMILIES[name]
    message = reply(server, name, say="Hm.".join(family.thought) + family.calls, tools=TOOLS)
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": f"Result {number}"}
        for number, call in enumerate(message["tool_calls"])
    ]
    chat = [*user("Hi"), message, *results]
    assert reply(server, name, messages=chat, tools=TOOLS, say=f"{family.answer}Sun.")["content"]
    prompt = server.last_prompt
    assert all(result["content"] in prompt for result in results)
    if name == "lfm2":
        assert (
            '<|tool_call_start|>[weather(days=2, city="Ås, \\"}]", at={"hour": 9}, metric=True), '
            "weather_now()]<|tool_call_end|><|im_end|>\n<|im_start|>tool\n<|tool_response_start|>"
        ) in prompt
    elif name == "gemma4-bare":
        assert GEMMA_CALLS.removesuffix("<|tool_response>") + "<turn|>" in prompt
    elif name in {"mistral-ids", "mistral-list"}:
        assert "[assistant][THINK]Hm.[/THINK][TOOL_CALLS]" in prompt
    elif name != "functiongemma":
        calls = [
            {"id": call["id"], "type": "function", "function": {"name": tool, "arguments": values}}
            for call, (tool, values) in zip(message["tool_calls"], calls_in(message), strict=True)
        ]
        said = {"role": "assistant", "content": "", "tool_calls": calls}
        chat[1] = said | {"thinking": "Hm.", "reasoning_content": "Hm."}
        tokens = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"}
        assert "Hm." in prompt
        assert prompt == ENVIRONMENT.from_string(family.jinja).render(
            messages=chat, tools=TOOLS, add_generation_prompt=True, **tokens
        )


@each_family
def test_a_random_model_makes_valid_calls_when_it_must(server, name):
    choice = {"type": "function", "function": {"name": "weather"}}
    fields = {"tools": TOOLS, "tool_choice": choice, "temperature": 2, "thinking_budget": 3}
    for choice in server.chat(model=name, n=4, seed=1, max_tokens=400, **fields)["choices"]:
        assert not choice["message"]["content"]
        ((tool, arguments),) = calls_in(choice["message"])
        assert tool == "weather"
        validator(WEATHER).validate(arguments)


@pytest.mark.parametrize("name", ["gpt-oss", "gemma4", "mistral"])
def test_a_budget_closes_the_reasoning(server, name):
    opening = FAMILIES[name].thought[0]
    message = reply(
        server, name, begin=opening + "x", thinking_budget=5, max_tokens=60, logit_bias={120: 100}
    )
    assert set(message["reasoning_content"]) == set(message["content"]) == {"x"}
    assert len(message["reasoning_content"]) <= 5


@pytest.mark.parametrize(
    ("name", "opener"), [("gpt-oss", "an"), ("gemma4", "<|channel>"), ("mistral", "[THINK]")]
)
def test_the_command_reasons_and_then_keeps_to_a_schema(minnow, models, tmp_path, name, opener):
    schema = record(["n"], n={"type": "integer", "minimum": 1, "maximum": 7})
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "count", "parameters": schema}]))
    flags = ["--json", "--thinking-budget", 4, "--temperature", 0, "Hi"]
    flags += ["--logit-bias", f"{token_id(models[name], opener)}=50", "--logit-bias", "120=100"]

    def run(*more):
        return json.loads(minnow("run", models[name], *more, *flags).stdout)

    answer = run("--schema", tmp_path / "schema.json")
    validator(schema).validate(json.loads(answer["text"]))
    called = run("--tools", tmp_path / "tools.json", "--tool-choice", "count")
    validator(schema).validate(called["tool_calls"][0]["arguments"])
    assert (answer["reasoning"], called["reasoning"], called["text"]) == ("xxxx", "xxxx", "")


def test_channels_have_many_spellings(server):
    start, empty = "<|end|><|start|>assistant", "<|message|>{}<|call|>"
    for say, expected in {
        f" to=functions.weather_now<|channel|>commentary json{empty}": ("", "", [NOW]),
        f"<|channel|>analysis to=functions.weather_now code{empty}": ("", "", [NOW]),
        f"<|channel|>analysis<|message|>A{start}<|channel|>analysis<|message|>B{start}"
        f"<|channel|>commentary<|message|>Wait.{start} to=functions.weather_now"
        f"<|channel|>commentary{empty}": ("A\n\nB", "Wait.", [NOW]),
        "<|channel|>final <|constrain|>json<|message|>{}": ("", "{}", []),
        "to be, with no header": ("", "to be, with no header", []),
    }.items():
        assert streamed(server, "gpt-oss", say=say, tools=TOOLS) == expected
    typed = ["<|channel|>final<|message|>It is <|en", "d|>, as text."]
    assert reply(server, "gpt-oss", say=typed)["content"] == "It is <|end|>, as text."


def test_with_no_tools_a_recipient_is_ignored(server):
    say = "<|channel|>analysis to=python code<|message|>print(1)<|call|>"
    assert streamed(server, "gpt-oss", say=say) == ("print(1)", "", [])


def test_thinking_off_closes_the_analysis_at_once(server):
    fields = {"begin": "<|channel|>analysis<|message|>", "logit_bias": {120: 100}, "max_tokens": 60}
    message = reply(server, "gpt-oss", enable_thinking=False, **fields)
    assert not message.get("reasoning_content")
    assert set(message["content"]) == {"x"}


def test_channels_take_back_a_preamble_and_several_calls(server):
    calls = [{"id": key, "function": {"name": "weather_now", "arguments": "{}"}} for key in "ab"]
    said = {"role": "assistant", "content": "Wait.", "reasoning": "Hm.", "tool_calls": calls}
    results = [{"role": "tool", "tool_call_id": key, "content": key} for key in "ab"]
    reply(server, "gpt-oss", messages=[*user("Hi"), said, *results], tools=TOOLS, say="")
    assert "<|channel|>analysis<|message|>Hm.\n\nWait.<|end|>" in server.last_prompt
    assert server.last_prompt.count("<|message|>{}<|call|><|start|>functions.weather_now") == 2


@pytest.mark.parametrize("name", ["gpt-oss", "gemma4", "mistral"])
def test_a_message_is_continued(server, name):
    fields = {"continue_final_message": True, "add_generation_prompt": False}
    chat = [*user("Hi"), {"role": "assistant", "content": '{"n":'}]
    schema = {"name": "n", "schema": record(["n"], n={"const": 3})}
    form = {"type": "json_schema", "json_schema": schema}
    rest = reply(server, name, messages=chat, response_format=form, **fields)["content"]
    assert json.loads('{"n":' + rest) == {"n": 3}
    if name != "gpt-oss":
        opening, closing = FAMILIES[name].thought
        chat[1]["content"] = opening + "So"
        message = reply(server, name, messages=chat, say=f" on{closing}Yes", **fields)
        assert (message["reasoning_content"], message["content"]) == (" on", "Yes")
        assert server.last_prompt.endswith(opening + "So")


def test_a_template_that_lost_its_switch_can_still_think(server):
    reply(server, "gemma4-bare", say="", enable_thinking=True)
    assert server.last_prompt.startswith("<|turn>system\n<|think|><turn|>")
    reply(server, "gemma4-bare", say="")
    assert "<|think|>" not in server.last_prompt


def test_tags_are_tokens_only_in_the_assistants_turns(minnow, models, tmp_path):
    def count(name, role, tag):
        chat = [*user("Hi"), {"role": role, "content": f"A{tag}"}, *user("And?")]
        (tmp_path / "chat.json").write_text(json.dumps(chat))
        flags = ["--messages", tmp_path / "chat.json", "--json", "--max-tokens", 0]
        ids = json.loads(minnow("run", models[name], *flags).stdout)["prompt_ids"]
        return ids.count(token_id(models[name], tag))

    assert count("lfm2", "assistant", "<|tool_call_start|>") == 1
    assert count("lfm2", "user", "<|tool_call_start|>") == 0
    assert count("gpt-oss", "assistant", "<|constrain|>") == 0


@pytest.fixture(scope="module")
def ask(bin_dir, tmp_path_factory):
    """Grammars and the parser alone, over every cut of a stream. Here tags are plain text."""
    grammars = Grammars(bin_dir, tmp_path_factory.mktemp("grammars"))
    return lambda name, **request: grammars(template=FAMILIES[name].jinja, tools=TOOLS, **request)


@pytest.mark.parametrize("name", ["gemma4", "lfm2.5", "mistral-ids", "mistral-list"])
def test_grammars_take_what_models_write_and_give_what_is_valid(ask, name):
    good = FAMILIES[name].calls.removesuffix("<|tool_response>")
    texts = [good, f"Checking. {good}", "Text [x] <y>", good.replace("9", "99", 1)]
    assert ask(name, texts=texts)["accepted"] == [True, True, True, False]
    assert decoded(ask(name, outputs=texts[1:2])["parsed"]) == [("Checking.", [OSLO, NOW])]
    no_calls = [good[:20], good.replace("weather", "other"), texts[2]]
    assert ask(name, outputs=no_calls)["parsed"] == [[text, []] for text in no_calls]
    hints = [*HINTS, "'", ")", '<|"|>']
    walked = decoded(ask(name, must_call=True, only_tool="weather", walks=8, hints=hints)["parsed"])
    assert walked
    for content, calls in walked:
        assert not content
        assert calls
        for _, arguments in calls:
            validator(WEATHER).validate({**arguments, "tags": []})


@pytest.mark.parametrize(
    ("name", "call", "arguments"),
    [
        (
            "lfm2.5",
            "weather(city='it's \\x41\\n\\d', days='2',)",
            {"city": "it's A\n\\d", "days": 2},
        ),
        (
            "lfm2.5",
            "weather(at={'hour': None}, tags=('a',))",
            {"at": {"hour": None}, "tags": ["a"]},
        ),
        ("lfm2.5", 'weather(city="<|tool_call_end|>")', {"city": "<|tool_call_end|>"}),
        ("lfm2.5", '{"name": "weather", "arguments": {"days": 2}}', {"days": 2}),
        ("gemma4", 'weather{city:<|"|>a\\n\n<tool_call|><|"|>}', {"city": "a\\n\n<tool_call|>"}),
        ("gemma4", 'weather{city: New York, "days": 2}', {"city": "New York", "days": 2}),
    ],
)
def test_arguments_are_read_as_models_write_them(ask, name, call, arguments):
    opening, closing = {
        "lfm2.5": ("<|tool_call_start|>[", "]<|tool_call_end|>"),
        "gemma4": ("<|tool_call>call:", "<tool_call|>"),
    }[name]
    parsed = ask(name, outputs=[f"{opening}{call}{closing} Done."])["parsed"]
    assert decoded(parsed) == [("Done.", [("weather", arguments)])]
