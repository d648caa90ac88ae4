"""The added tokens and templates that a checkpoint keeps outside its tokenizer.json."""

import json

import pytest
from prompting import (
    CHATML,
    FOR_TOOLS,
    TIDE,
    assert_served_prompt,
    call_and_result,
    prompt_of,
    said,
    update_json,
)
from serving import Server
from tiny_models import tiny_checkpoint

FIRST = 298  # The id after the tiny Qwen tokenizer's last.
TEXT = "a<|plan|>b <step> c<x>d<think> ing"
TEMPLATE = "<|plan|>{{ messages[0].content }}<step>{{ pad_token }}{{ step_token }}"
CONFIG, MAP, ADDED = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"


def token(content, **options):
    return {"content": content, "normalized": False, "special": False, **options}


PLAN, STEP = token("<|plan|>", special=True), token("<step>")
# In each, <|plan|> takes the first new id and <step> the second.
TOKEN_FILES = {
    "decoder": {CONFIG: {"added_tokens_decoder": {FIRST + 1: STEP, FIRST: PLAN}}},
    "gaps and options": {
        CONFIG: {
            "added_tokens_decoder": {
                20: token("ing"),
                296: token("<think>", rstrip=True),
                305: PLAN,
                1000: token("<step>", lstrip=True),
            }
        }
    },
    "decoder outranks the older files": {
        CONFIG: {"added_tokens_decoder": {FIRST: PLAN}, "additional_special_tokens": ["<step>"]},
        ADDED: {"<x>": FIRST + 2},
        MAP: {"pad_token": "<x>"},
    },
    "added_tokens.json": {ADDED: {"<step>": FIRST + 1, "<|plan|>": FIRST, "<think>": 296}},
    "map": {MAP: {"pad_token": token("<|plan|>"), "additional_special_tokens": ["<step>"]}},
    "named": {CONFIG: {"step_token": "<step>", "pad_token": "<|plan|>", "add_bos_token": False}},
    "extra list": {CONFIG: {"extra_special_tokens": ["<|plan|>", "<step>"]}},
    "extra by name": {
        CONFIG: {"extra_special_tokens": {"plan_token": "<|plan|>", "step_token": "<step>"}}
    },
}
LISTED = [{"name": "default", "template": CHATML}, {"name": "tool_use", "template": FOR_TOOLS}]
TEMPLATE_FILES = {
    "list": {CONFIG: {"chat_template": LISTED}},
    "files": {"chat_template.jinja": CHATML, "additional_chat_templates/tool_use.jinja": FOR_TOOLS},
}
HISTORY = [said("user", "Tide?"), *call_and_result({"port": "Oslo"})]


@pytest.fixture
def convert(minnow, bin_dir, tmp_path):
    def run(files, expect=0):
        """Returns the checkpoint and the bundle, or the message if it is to fail."""
        checkpoint = tiny_checkpoint(bin_dir, tmp_path / "hf", family="qwen3")
        update_json(
            checkpoint / CONFIG, chat_template=TEMPLATE, tokenizer_class="PreTrainedTokenizerFast"
        )
        for name, contents in files.items():
            (checkpoint / name).parent.mkdir(exist_ok=True)
            if isinstance(contents, str):
                (checkpoint / name).write_text(contents)
            else:
                update_json(checkpoint / name, **contents)
        done = minnow("convert", checkpoint, "--out", tmp_path / "m", "--fast", expect=expect)
        return done.stderr if expect else (checkpoint, tmp_path / "m")

    return run


@pytest.mark.parametrize("case", TOKEN_FILES)
def test_added_tokens_come_from_every_file(minnow, convert, case):
    checkpoint, bundle = convert(TOKEN_FILES[case])
    for model in (checkpoint, bundle):
        ids = minnow.json("tokenize", model, "a<|plan|>b<step>")["ids"]
        assert ids == [ord("a"), FIRST, ord("b"), FIRST + 1]
    assert prompt_of(minnow, bundle, [said("user", "a")])[1][:3] == [FIRST, ord("a"), FIRST + 1]


@pytest.mark.reference
@pytest.mark.parametrize("case", TOKEN_FILES)
def test_added_tokens_are_those_of_transformers(minnow, convert, case):
    from transformers import AutoTokenizer

    checkpoint, bundle = convert(TOKEN_FILES[case])
    reference = AutoTokenizer.from_pretrained(checkpoint)
    assert minnow.json("tokenize", bundle, TEXT)["ids"] == reference.encode(TEXT)
    chat = [said("user", "a")]
    assert prompt_of(minnow, bundle, chat)[1] == reference.apply_chat_template(chat)["input_ids"]


def test_a_token_that_has_no_embedding_stays_text(minnow, convert):
    tokens = [f"<{number}>" for number in range(FIRST, 321)]
    _, bundle = convert({CONFIG: {"extra_special_tokens": tokens}})
    assert minnow.json("tokenize", bundle, "<319><320>")["ids"] == [319, *b"<320>"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({CONFIG: {"added_tokens_decoder": {"x": STEP}}}, "'added_tokens_decoder' has the key 'x'"),
        ({MAP: {"additional_special_tokens": [3]}}, f"{MAP}: 'additional_special_tokens' must be"),
        ({ADDED: {"<step>": -1}}, f"{ADDED}: '<step>' must have an id"),
        ({CONFIG: {"chat_template": [{"name": "rag", "template": "x"}]}}, "named 'default'"),
    ],
)
def test_malformed_files_are_refused_by_name(convert, files, words):
    assert words in convert(files, expect=1)


@pytest.mark.parametrize("case", TEMPLATE_FILES)
def test_the_template_for_tools_is_kept(convert, case):
    _, bundle = convert(TEMPLATE_FILES[case])
    keys = json.loads((bundle / "llm_config.json").read_text())["jinja"]
    assert (keys["chat_template"], keys["tool_template"]) == (CHATML, FOR_TOOLS)


@pytest.mark.reference
@pytest.mark.parametrize("case", TEMPLATE_FILES)
def test_templates_are_chosen_as_transformers_chooses(minnow, convert, case):
    from transformers import AutoTokenizer

    checkpoint, bundle = convert(TEMPLATE_FILES[case])
    reference = AutoTokenizer.from_pretrained(checkpoint)
    with Server(minnow, bundle) as server:
        for messages, tools in [(HISTORY, [TIDE]), (HISTORY[:1], None)]:
            prompt = reference.apply_chat_template(messages, tools, add_generation_prompt=True)
            assert_served_prompt(
                server, prompt["input_ids"], {"messages": messages, "tools": tools}
            )
