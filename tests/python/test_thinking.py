"""A reply that thinks still ends in an answer."""

import json

import pytest
from server_samples import CLOCK
from serving import Server, user

THINK = {"chat_template_kwargs": {"enable_thinking": True}}
ONLY_X = {str(ord("x")): 100}  # With this bias the model never stops reasoning by itself.


@pytest.fixture(scope="module")
def server(minnow, vision_bundle):
    with Server.driver(minnow, vision_bundle) as server:
        yield server


def thought_and_answer(server, **fields):
    message = server.chat(**THINK, **fields)["choices"][0]["message"]
    return message.get("reasoning_content", ""), message["content"]


@pytest.mark.parametrize("limit", [5, 16, 100])
@pytest.mark.parametrize("budget", [None, 99, 5000])
def test_reasoning_leaves_room_for_an_answer(server, limit, budget):
    thought, answer = thought_and_answer(
        server, max_tokens=limit, thinking_budget=budget, logit_bias=ONLY_X
    )
    assert len(answer) == min(limit // 2, limit - 4)  # Closing takes four tokens.
    assert len(thought) == limit - 4 - len(answer)


def test_a_budget_that_leaves_room_is_kept(server):
    thought, answer = thought_and_answer(
        server, max_tokens=100, thinking_budget=90, logit_bias=ONLY_X
    )
    assert (len(thought), len(answer)) == (90, 6)


def test_reasoning_that_loops_is_closed_early(server):
    thought, answer = thought_and_answer(server, max_tokens=4000, logit_bias=ONLY_X, stop="xxx")
    assert 150 < len(thought) < 300
    assert answer == ""  # The stop string matched, and those apply only to an answer.


def test_reasoning_that_does_not_loop_goes_on(server):
    letters = {str(code): 100 for code in b"abcdefghijklmnop"}
    fields = {"temperature": 5, "seed": 1, "top_k": 0, "top_p": 1, "logit_bias": letters}
    thought, answer = thought_and_answer(server, max_tokens=900, **fields)
    assert (len(thought), len(answer)) == (446, 450)


def test_a_turn_that_ends_while_reasoning_is_answered(server, minnow, vision_bundle):
    (end,) = minnow.json("tokenize", vision_bundle, "<|im_end|>")["ids"]
    reply = server.chat(**THINK, max_tokens=50, logit_bias={str(end): 100, str(ord("x")): 60})
    choice = reply["choices"][0]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("x", "stop")


def test_an_answer_follows_when_tool_calls_are_guided(server, minnow, vision_bundle):
    end, close = minnow.json("tokenize", vision_bundle, "<|im_end|></think>")["ids"]
    bias = {str(end): 100, str(close): 80, str(ord("x")): 60}
    tools = {"tools": [CLOCK], "parallel_tool_calls": False}
    _, answer = thought_and_answer(
        server, max_tokens=50, thinking_budget=0, logit_bias=bias, **tools
    )
    assert answer == "x"


def test_the_command_answers_a_schema_within_a_small_limit(minnow, vision_bundle, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps({"enum": ["yes", "no"]}))
    flags = ["--thinking", "on", "--max-tokens", 64, "--schema", tmp_path / "s.json"]
    reply = minnow.json(
        "run", vision_bundle, "--messages", "-", *flags, stdin=json.dumps(user("?"))
    )
    assert reply["reasoning"]
    assert json.loads(reply["text"]) in ("yes", "no")
