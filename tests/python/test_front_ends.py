"""One table of requests, through the command, the server and the C library."""

import base64
import io
import json
import subprocess

import numpy as np
import pytest
from picture_files import smooth_picture
from serving import CHAT, Server, user

CONTEXT = 2048
COUNT = {
    "type": "object",
    "properties": {"n": {"enum": [1, 2]}},
    "required": ["n"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Counts.", "parameters": COUNT}}
    for name in ("count", "tally")
]
DEFAULTS = {"messages": user("Hi"), "temperature": 0, "max_tokens": 12, "thinking": False}


def showing(url):
    return user([{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "?"}])


def picture_url():
    file = io.BytesIO()
    smooth_picture().resize((64, 64)).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def begun(text):
    messages = [*user("Hi"), {"role": "assistant", "content": text}]
    return {"messages": messages, "continue_final_message": True}


def called(reply):
    return [call["name"] for call in reply["tool_calls"]], reply["finish_reason"]


# Each is in the library's spelling, with what must hold of its reply besides the agreement.
ANSWERED = {
    "greedy": ({"ignore_eos": True}, lambda reply: len(reply["ids"]) == 12),
    "sampled": (
        {"temperature": 1.5, "top_k": 30, "top_p": 0.9, "seed": 7, "frequency_penalty": 0.5},
        lambda reply: len(set(reply["ids"])) > 1,
    ),
    "biased": ({"logit_bias": {"70": 100}}, lambda reply: reply["ids"] == [70] * 12),
    "reasoning": (
        {"thinking": True, "thinking_budget": 3, "max_tokens": 24, "logit_bias": {"70": 100}},
        lambda reply: reply["reasoning"] and reply["text"],
    ),
    "a picture": ({"messages": showing(picture_url())}, lambda reply: reply["ids"]),
    "a stop string": (
        {"schema": {"const": "abc"}, "stop": "c"},
        lambda reply: (reply["text"], reply["finish_reason"]) == ('"ab', "stop"),
    ),
    "a schema": (
        {"schema": COUNT, "max_tokens": 200},
        lambda reply: json.loads(reply["text"])["n"] in (1, 2),
    ),
    "continued under a schema": (
        {**begun('"ab'), "schema": {"const": "abcd"}},
        lambda reply: reply["text"] == 'cd"',
    ),
    "a named call": (
        {"tools": TOOLS, "tool_choice": "tally", "max_tokens": 200},
        lambda reply: called(reply) == (["tally"], "tool_calls"),
    ),
    "no call": (
        {"tools": TOOLS, "tool_choice": "none", "ignore_eos": True},
        lambda reply: called(reply) == ([], "length"),
    ),
}
# The command would not take half an answer for a whole one.
NOT_WHOLE = {"a stop string": "cut it short"}

REFUSED = {
    "too long": ({"messages": user("xy " * CONTEXT)}, "prompt is too long"),
    "a bias beyond the vocabulary": ({"logit_bias": {"999999": 1}}, "has the token 999999"),
    "an unknown tool": ({"tools": TOOLS, "tool_choice": "sum"}, "tool_choice names 'sum'"),
    "a call with no tools": ({"tool_choice": "required"}, "there are no tools"),
    "a damaged picture": (
        {"messages": showing("data:image/png;base64,AAAA")},
        "messages[0].content[0]: data: URL",
    ),
    "a start that cannot fit": ({**begun("x"), "schema": COUNT}, "cannot be continued"),
}


def as_flags(request, folder):
    flags = []
    for key, value in request.items():
        flag = "--" + key.replace("_", "-")
        if key in ("messages", "schema", "tools"):
            (folder / key).write_text(json.dumps(value))
            flags += [flag, folder / key]
        elif key == "logit_bias":
            flags += [f"{flag}={token}={bias}" for token, bias in value.items()]
        elif key == "thinking":
            flags += [flag, "on" if value else "off"]
        elif key == "top_logprobs":
            flags += ["--logprobs", value]
        elif key == "continue_final_message":
            flags.append("--continue")
        else:
            flags += [flag] if value is True else [flag, value]
    return flags


def as_body(request):
    body = dict(request)
    if "schema" in body:
        body["response_format"] = {"type": "json_schema", "schema": body.pop("schema")}
    if body.get("tool_choice") not in (None, "auto", "none", "required"):
        body["tool_choice"] = {"type": "function", "function": {"name": body["tool_choice"]}}
    return body


@pytest.fixture(scope="module")
def server(minnow, vision_bundle):
    with Server(minnow, vision_bundle, "--context", CONTEXT) as running:
        yield running


@pytest.fixture
def command(minnow, vision_bundle, tmp_path):
    def run(request, *more, expect=0):
        flags = ["--threads", 1, "--context", CONTEXT, "--json", *as_flags(request, tmp_path)]
        return minnow("run", vision_bundle, *flags, *more, expect=expect)

    return run


@pytest.fixture
def library(minnow, bin_dir, vision_bundle):
    def ask(request):
        options = json.dumps({"threads": 1, "context": CONTEXT})
        words = [bin_dir / "library_driver", vision_bundle, options, json.dumps(request)]
        done = subprocess.run(words, env=minnow.env, capture_output=True, check=True, timeout=900)
        return json.loads(done.stdout)

    return ask


@pytest.mark.parametrize("name", ANSWERED)
def test_each_front_end_gives_the_same_reply(command, server, library, name):
    fields, holds = ANSWERED[name]
    request = {**DEFAULTS, "top_logprobs": 2, **fields}
    expected = library(request)
    assert "error" not in expected and holds(expected), expected

    # The server gives no ids, but the tokens' bytes and exact scores tell them apart.
    served = server.post(CHAT, as_body(request)).json
    choice = served["choices"][0]
    calls = [call["function"] for call in choice["message"].get("tool_calls", [])]
    assert {
        "text": choice["message"]["content"] or "",
        "reasoning": choice["message"].get("reasoning_content", ""),
        "tool_calls": [{**call, "arguments": json.loads(call["arguments"])} for call in calls],
        "finish_reason": choice["finish_reason"],
        "logprobs": choice["logprobs"]["content"],
    }.items() <= expected.items()
    assert served["usage"]["completion_tokens"] == len(expected["ids"])
    assert served["usage"]["prompt_tokens"] == expected["stats"]["prompt_tokens"]

    if name in NOT_WHOLE:
        assert NOT_WHOLE[name] in command(request, expect=1).stderr
        return
    printed = {"tool_calls": [], **json.loads(command(request).stdout)}
    for key in ("ids", "text", "reasoning", "tool_calls", "finish_reason", "logprobs"):
        assert printed[key] == expected[key], key
    assert len(printed["prompt_ids"]) == expected["stats"]["prompt_tokens"]


@pytest.mark.parametrize("name", REFUSED)
def test_each_front_end_gives_the_same_refusal(command, server, library, name):
    fields, cause = REFUSED[name]
    request = {**DEFAULTS, **fields}
    message = library(request)["error"]
    assert cause in message
    response = server.post(CHAT, as_body(request))
    assert (response.status, response.error.replace("'logit_bias'", "logit_bias")) == (400, message)
    assert message in command(request, expect=1).stderr


def test_log_probabilities_are_those_of_the_raw_logits(command, tmp_path):
    request = {**DEFAULTS, "ignore_eos": True, "top_logprobs": 3, "logit_bias": {"70": 100}}
    reply = json.loads(command(request, "--logits", tmp_path / "logits.npy").stdout)
    logits = np.load(tmp_path / "logits.npy").astype(np.float64)
    exact = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    scores = reply["logprobs"]
    np.testing.assert_allclose([score["logprob"] for score in scores], exact[:, 70], atol=1e-4)
    likeliest = [[other["logprob"] for other in score["top_logprobs"]] for score in scores]
    np.testing.assert_allclose(likeliest, -np.sort(-exact)[:, :3], atol=1e-4)


def test_the_least_bias_bans_a_token(command, library):
    first = library(DEFAULTS)["ids"][0]
    request = {**DEFAULTS, "logit_bias": {str(first): -100}}
    ids = library(request)["ids"]
    assert first not in ids
    assert json.loads(command(request).stdout)["ids"] == ids


def test_the_command_prints_a_call_as_a_line_of_json(minnow, vision_bundle, library, tmp_path):
    request = {**DEFAULTS, **ANSWERED["a named call"][0]}
    printed = minnow("run", vision_bundle, "--context", CONTEXT, *as_flags(request, tmp_path))
    assert [json.loads(printed.stdout)] == library(request)["tool_calls"]


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"logit_bias": {"one": 1}}, "'logit_bias' must be an object from token ids"),
        ({"logit_bias": {"1": 101}}, "from -100 to 100"),
        ({"top_logprobs": 21}, "0 to 20 alternatives"),
        ({"messages": None, "prompt": "a", "continue_final_message": True}, "left out"),
    ],
)
def test_the_library_refuses_what_it_cannot_honour(library, fields, cause):
    assert cause in library({**DEFAULTS, **fields})["error"]


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--logit-bias", "7"], "such as 42=-100"),
        (["--logit-bias", "7=101"], "from -100 to 100"),
        (["--logprobs", "1"], "needs --json"),
        (["--continue"], "needs --messages"),
        (["--tools", "tools.json", "--raw"], "cannot go with --raw"),
    ],
)
def test_the_command_refuses_flags_that_would_do_nothing(minnow, vision_bundle, flags, cause):
    assert cause in minnow("run", vision_bundle, "Hi", *flags, expect=2).stderr
