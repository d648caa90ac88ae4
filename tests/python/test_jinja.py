"""The Jinja engine and chat templates against Python's jinja2, set up as transformers does."""

import datetime
import importlib.util
import json
import subprocess
from pathlib import Path

import jinja2
import jinja2.ext
import jinja2.sandbox
import pytest
from jinja_cases import CHATS, FAULTY_SNIPPETS, SNIPPETS, TOOLS, VARIABLES, assistant, system, user


class Generation(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("passes"), [], [], body)

    def passes(self, caller):
        return caller()


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = tojson
ENVIRONMENT.globals["raise_exception"] = raise_exception
ENVIRONMENT.globals["strftime_now"] = lambda pattern: datetime.datetime.now().strftime(pattern)


def reference(template, variables):
    """What jinja2 renders, or None if it refuses."""
    try:
        return template.render(variables)
    except (jinja2.TemplateError, TypeError, ValueError, AttributeError):
        return None


def variables_of(chat):
    return {
        "messages": chat["messages"],
        "tools": chat.get("tools"),
        "documents": None,
        "add_generation_prompt": chat.get("add_generation_prompt", True),
        "bos_token": "<s>",
        "eos_token": "</s>",
        **chat.get("context", {}),
    }


@pytest.fixture(scope="module")
def drive(bin_dir, tmp_path_factory):
    def run(jobs):
        path = tmp_path_factory.mktemp("templates") / "jobs.json"
        path.write_text(json.dumps(jobs))
        done = subprocess.run([bin_dir / "template_driver", path], capture_output=True, check=True)
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="module")
def real_templates():
    """By name. Importing trl would need PyTorch, so only its files are read."""
    folder = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
    templates = {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*.jinja"))}
    assert {"llama3", "llama3_2", "qwen3", "qwen3_5_nothink", "qwen3_5_think"} <= set(templates)
    return templates


@pytest.fixture(scope="module")
def chat_with(drive, real_templates):
    def run(name, *chats):
        job = {"source": real_templates[name], "bos": "<s>", "eos": "</s>", "chats": chats}
        return drive([job])[0]

    return run


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_language_snippets(drive):
    results = drive([{"source": source, "variables": VARIABLES} for source in SNIPPETS])
    wrong = [
        (source, result, expected)
        for source, result in zip(SNIPPETS, results, strict=True)
        if result.get("text") != (expected := ENVIRONMENT.from_string(source).render(VARIABLES))
    ]
    assert not wrong, "\n".join(map(str, wrong))


def test_faulty_snippets_are_refused(drive):
    results = drive([{"source": source, "variables": VARIABLES} for source in FAULTY_SNIPPETS])
    for source, result in zip(FAULTY_SNIPPETS, results, strict=True):
        with pytest.raises((jinja2.TemplateError, TypeError, ValueError, ArithmeticError)):
            ENVIRONMENT.from_string(source).render(VARIABLES)
        assert "line 1" in result.get("error", ""), (source, result)


def test_every_real_template_renders_and_refuses_as_jinja2_does(drive, real_templates):
    jobs = [
        {"name": name, "source": source, "variables": variables_of(chat)}
        for name, source in real_templates.items()
        for chat in CHATS
    ]
    compiled = {name: ENVIRONMENT.from_string(source) for name, source in real_templates.items()}
    rendered = set()
    wrong = []
    for job, result in zip(jobs, drive(jobs), strict=True):
        expected = reference(compiled[job["name"]], job["variables"])
        if result.get("text") != expected:
            wrong.append((job["name"], job["variables"]["messages"], result, expected))
        if expected:
            rendered.add(job["name"])
    assert not wrong, f"{sorted({row[0] for row in wrong})}\n{wrong[0]}"
    assert rendered == set(real_templates)


def test_every_real_template_shows_every_message_of_a_clients_chat(drive, real_templates):
    messages = [
        {"role": "developer", "content": "Alpha"},
        system([{"type": "text", "text": "Bravo"}]),
        user([{"type": "text", "text": "Charlie"}]),
        assistant("Delta", refusal=None, tool_calls=None),
        system("Echo"),
        user("Foxtrot"),
    ]
    jobs = [{"source": text, "chats": [{"messages": messages}]} for text in real_templates.values()]
    for name, result in zip(real_templates, drive(jobs), strict=True):
        text = result["prompts"][0].get("text", "")
        words = ["Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot"]
        assert all(word in text for word in words), (name, result)
        assert "'type'" not in text, name


@pytest.mark.parametrize(
    ("name", "abilities"),
    [
        ("llama3", set()),
        ("llama3_1", {"tools", "tool_calls"}),
        ("llama3_2", {"tools", "tool_calls"}),
        ("qwen2_5", {"tools", "tool_calls"}),
        ("qwen3", {"tools", "tool_calls", "thinking"}),
        ("qwen3_5_nothink", {"tools", "tool_calls", "thinking", "images"}),
        ("qwen3_5_think", {"tools", "tool_calls", "thinking", "images"}),
        ("smollm2", set()),
    ],
)
def test_normalising_leaves_a_fit_chat_alone(chat_with, real_templates, name, abilities):
    chats = [
        chat
        for chat in CHATS
        if all(isinstance(message["content"], str) for message in chat["messages"])
    ]
    result = chat_with(name, *chats)
    assert {key for key, value in result.items() if value is True} == abilities
    template = ENVIRONMENT.from_string(real_templates[name])
    for chat, prompt in zip(chats, result["prompts"], strict=True):
        assert prompt.get("text") == reference(template, variables_of(chat)), chat


@pytest.mark.parametrize("name", ["llama3_2", "qwen3", "qwen3_5_nothink"])
def test_tool_history_as_openai_sends_it(chat_with, real_templates, name):
    def chat(content, arguments):
        call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": arguments}}
        answer = {"role": "tool", "tool_call_id": "1", "content": "Rain"}
        return {
            "messages": [user("Hi"), assistant(content, tool_calls=[call]), answer],
            "tools": TOOLS,
        }

    result = chat_with(name, chat(None, '{"city":"Oslo","days":2}'))
    template = ENVIRONMENT.from_string(real_templates[name])
    expected = template.render(variables_of(chat("", {"city": "Oslo", "days": 2})))
    assert result["prompts"] == [{"text": expected}]


def test_qwen35_takes_system_messages_anywhere(chat_with, real_templates):
    pairs = [
        ([system("A"), system("B"), user("C")], [system("A\n\nB"), user("C")]),
        ([{"role": "developer", "content": "A"}, user("B")], [system("A"), user("B")]),
        ([user("A"), system("B"), user("C")], [user("A\n\nB\n\nC")]),
    ]
    result = chat_with("qwen3_5_nothink", *({"messages": sent} for sent, _ in pairs))
    template = ENVIRONMENT.from_string(real_templates["qwen3_5_nothink"])
    assert result["prompts"] == [
        {"text": template.render(variables_of({"messages": meant}))} for _, meant in pairs
    ]


def test_continuing_the_final_message(chat_with):
    chat = {"messages": [user("Count"), assistant("1, 2,")], "continue": True}
    assert chat_with("llama3", chat)["prompts"][0]["text"].endswith("<|end_header_id|>\n\n1, 2,")
    assert chat_with("qwen3", chat)["prompts"][0]["text"].endswith("</think>\n\n1, 2,")


@pytest.mark.parametrize("name", ["llama3_2", "qwen3", "qwen3_5_nothink"])
def test_a_long_chat_stays_within_the_limits(chat_with, real_templates, name):
    chat = {"messages": [user("Why? " * 20), assistant("So. " * 20)] * 2000 + [user("And?")]}
    expected = ENVIRONMENT.from_string(real_templates[name]).render(variables_of(chat))
    assert chat_with(name, chat)["prompts"] == [{"text": expected}]


def test_chats_of_the_shared_bundles(drive, shared):
    checked = 0
    for path in sorted((shared / "bundles").glob("*/expected.json")):
        chats = json.loads(path.read_text()).get("chats", [])
        keys = json.loads((path.parent / "llm_config.json").read_text())["jinja"]
        [result] = drive([{**keys, "source": keys["chat_template"], "chats": chats}])
        assert result["prompts"] == [{"text": chat["prompt_text"]} for chat in chats], path
        assert result["images"] == ("image_pad" in keys["chat_template"]), path
        checked += len(chats)
    assert checked > 0
