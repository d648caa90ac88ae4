"""OpenAI's chat and completions routes, mostly through the `openai` package."""

import json

import numpy as np
import openai
import pytest
from PIL import Image
from server_samples import CALL, CLOCK, EMPTY_REASONING_TOKENS, WEATHER, Ticket, picture
from serving import CHAT, Server, chat_body, streamed_text, user

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The legacy completions.
THINK = {"chat_template_kwargs": {"enable_thinking": True}}


@pytest.fixture(scope="module")
def llama(minnow, text_bundle):
    with Server(minnow, text_bundle, "--context", 4096) as server:
        yield server


@pytest.fixture(scope="module")
def qwen(minnow, vision_bundle):
    with Server.driver(minnow, vision_bundle) as server:
        yield server


def create(server, content="Hi", extra=None, **fields):
    return server.openai.chat.completions.create(
        model="gpt-4o", **chat_body(content, **fields), extra_body=extra
    )


def forced(server, say, extra=None, **fields):
    """The choice, after checking that a stream of the same request comes to the same."""
    fields = {"max_tokens": 300, **fields}
    extra = {"say": say, **(extra or {})}
    choice = create(server, extra=extra, **fields).choices[0]
    chunks = [c.choices[0] for c in create(server, extra=extra, stream=True, **fields)]
    deltas = [chunk.delta for chunk in chunks]
    message = choice.message
    assert "".join(delta.content or "" for delta in deltas) == (message.content or "")
    reasoning = "".join(getattr(delta, "reasoning_content", "") for delta in deltas)
    assert reasoning == getattr(message, "reasoning_content", "")
    calls = [(c.index, c.function.arguments) for d in deltas for c in d.tool_calls or []]
    assert calls == [(i, c.function.arguments) for i, c in enumerate(message.tool_calls or [])]
    assert [c.finish_reason for c in chunks if c.finish_reason] == [choice.finish_reason]
    return choice


def scores(reply):
    return [token.logprob for token in reply.choices[0].logprobs.content]


def test_a_chat_equals_the_command_line(llama, minnow, text_bundle):
    cold = minnow.json("run", text_bundle, "Name a fruit", "--temperature", 0, "--max-tokens", 24)
    reply = create(llama, "Name a fruit", max_tokens=24)
    openai.types.chat.ChatCompletion.model_validate(reply.model_dump())
    assert reply.choices[0].message.content == cold["text"]
    assert reply.choices[0].finish_reason == cold["finish_reason"]
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (
        len(cold["prompt_ids"]),
        len(cold["ids"]),
    )
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
    assert reply.model == text_bundle.name
    assert reply.minnow["prefill_tok_s"] > 0 and reply.minnow["drafted"] >= reply.minnow["accepted"]
    again = create(llama, "Name a fruit", max_tokens=24)
    assert again.usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens - 1
    assert again.choices == reply.choices


def test_a_stream_ends_with_usage_only_if_asked(llama):
    whole = llama.chat()
    response = llama.post(CHAT, chat_body(stream=True, stream_options={"include_usage": True}))
    assert response.headers["Content-Type"].startswith("text/event-stream")
    assert response.text.endswith("data: [DONE]\n\n")
    *chunks, last = response.events
    assert chunks[0]["choices"][0]["delta"]["role"] == "assistant"
    assert streamed_text(chunks) == whole["choices"][0]["message"]["content"]
    assert last["choices"] == [] and last["usage"]["total_tokens"] == whole["usage"]["total_tokens"]
    plain = llama.post(CHAT, chat_body(stream=True)).events
    assert all(e["choices"] and "usage" not in e for e in plain) and "minnow" in plain[-1]


@pytest.mark.parametrize(
    ("field", "flag", "value"),
    [
        ("temperature", "--temperature", 0.01),
        ("top_k", "--top-k", 3),
        ("top_p", "--top-p", 0.2),
        ("min_p", "--min-p", 0.9),
        ("repetition_penalty", "--repeat-penalty", 9),
        ("repeat_penalty", "--repeat-penalty", 9),
        ("presence_penalty", "--presence-penalty", 2),
        ("frequency_penalty", "--frequency-penalty", 2),
        ("seed", "--seed", 8),
    ],
)
def test_each_sampling_field_acts_as_its_flag(llama, minnow, text_bundle, field, flag, value):
    base = {"temperature": 1, "seed": 7, "max_tokens": 60, "ignore_eos": True}
    flags = ["--temperature", 1, "--seed", 7, "--max-tokens", 60, "--ignore-eos", flag, value]
    text = llama.chat(**{**base, field: value})["choices"][0]["message"]["content"]
    assert text == minnow.json("run", text_bundle, "Hi", *flags)["text"]
    assert text != llama.chat(**base)["choices"][0]["message"]["content"]


def test_logit_bias_forces_and_bans(llama):
    assert create(llama, logit_bias={ord("x"): 100}).choices[0].message.content == "x" * 8
    only = {str(token): -100 for token in range(320) if token != ord("y")}
    assert create(llama, logit_bias=only, temperature=50).choices[0].message.content == "y" * 8


def test_nulls_are_absent(llama):
    names = "stream stop seed n logprobs tools tool_choice response_format top_p logit_bias model"
    nulls = dict.fromkeys([*names.split(), "max_completion_tokens", "stream_options"])
    assert llama.chat(**nulls)["choices"] == llama.chat()["choices"]
    short = llama.chat(max_tokens=None, max_completion_tokens=3, ignore_eos=True)
    assert short["usage"]["completion_tokens"] == 3


def test_a_reply_can_be_sent_back_as_dumped(llama):
    first = create(llama, logit_bias={ord("x"): 100})
    history = [*user("Hi"), first.choices[0].message.model_dump(), *user("Again")]
    cached = create(llama, messages=history).usage.prompt_tokens_details.cached_tokens
    assert cached >= first.usage.total_tokens - 1


@pytest.mark.parametrize("n", [2, 5, 20])
def test_choices_are_summed_and_queued(llama, n):
    fields = {"temperature": 1, "ignore_eos": True}
    prompt = f"{n} of these, please"
    before = llama.metric("prefilled_tokens_total")
    reply = llama.chat(prompt, n=n, seed=3, **fields)
    prompt_tokens = reply["usage"]["prompt_tokens"]
    assert llama.metric("prefilled_tokens_total") - before <= prompt_tokens + n
    assert [choice["index"] for choice in reply["choices"]] == list(range(n))
    assert reply["usage"]["completion_tokens"] == 8 * n
    alone = llama.chat(prompt, seed=3 + n - 1, **fields)
    assert reply["choices"][-1]["message"] == alone["choices"][0]["message"]
    assert prompt_tokens == alone["usage"]["prompt_tokens"]
    assert len({choice["message"]["content"] for choice in reply["choices"]}) == n


def test_logprobs_equal_the_softmax_of_the_raw_logits(llama, minnow, text_bundle, tmp_path):
    flags = ["--temperature", 0, "--max-tokens", 8, "--ignore-eos", "--logits", tmp_path / "l.npy"]
    ids = minnow.json("run", text_bundle, "Hi", *flags)["ids"]
    logits = np.load(tmp_path / "l.npy").astype(np.float64)
    expected = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    fields = {"logprobs": True, "top_logprobs": 5, "extra": {"ignore_eos": True}}
    tokens = create(llama, **fields).choices[0].logprobs.content
    np.testing.assert_allclose([t.logprob for t in tokens], expected[range(8), ids], atol=1e-5)
    top = [[other.logprob for other in token.top_logprobs] for token in tokens]
    np.testing.assert_allclose(top, -np.sort(-expected)[:, :5], atol=1e-5)
    stream = create(llama, stream=True, **fields)
    assert [t for chunk in stream for t in chunk.choices[0].logprobs.content] == tokens


def test_completions_have_the_legacy_shape(llama, minnow, text_bundle):
    fields = {"model": "m", "temperature": 0, "logit_bias": {ord("x"): 100}, "logprobs": 2}
    reply = llama.openai.completions.create(prompt="héllo", **fields)
    choice = reply.choices[0]
    assert (choice.text, choice.finish_reason) == ("x" * 16, "length")
    assert choice.logprobs.tokens == ["x"] * 16
    assert choice.logprobs.text_offset == list(range(5, 21))
    assert [top["x"] for top in choice.logprobs.top_logprobs] == choice.logprobs.token_logprobs
    stream = llama.openai.completions.create(prompt="héllo", stream=True, **fields)
    assert [o for c in stream for o in c.choices[0].logprobs.text_offset] == list(range(5, 21))
    # One BOS, whether or not the text has it.
    assert reply.usage.prompt_tokens == 1 + len(
        minnow.json("tokenize", text_bundle, "héllo")["ids"]
    )
    with_bos = llama.openai.completions.create(prompt="<|begin_of_text|>héllo", **fields)
    assert with_bos.usage.prompt_tokens == reply.usage.prompt_tokens


@pytest.mark.parametrize(
    ("prompt", "texts"),
    [(["a", "b"], "aabb"), ([97], "aa"), ([[97], [98]], "aabb")],
)
def test_completions_take_lists_and_ids(llama, prompt, texts):
    reply = llama.openai.completions.create(
        model="m", prompt=prompt, n=2, echo=True, max_tokens=1, logit_bias={ord("x"): 100}
    )
    assert [choice.text for choice in reply.choices] == [text + "x" for text in texts]


@pytest.mark.parametrize(
    ("say", "limit", "text", "reason"),
    [
        ("ENDLESS sea END. more", 99, "ENDLESS sea ", "stop"),
        ("the EN", 99, "the EN", "stop"),
        (["x", "E", "N", "D", "."], 3, "xEN", "length"),
    ],
)
def test_text_held_for_a_stop_string_arrives_once(qwen, say, limit, text, reason):
    choice = forced(qwen, say, stop=["END."], max_tokens=limit)
    assert (choice.message.content, choice.finish_reason) == (text, reason)


def test_pieces_are_whole_characters(qwen):
    assert forced(qwen, "a🦦𠮷b").message.content == "a🦦𠮷b"
    tokens = forced(qwen, "a🦦", logprobs=True).logprobs.content
    assert bytes(byte for token in tokens for byte in token.bytes).decode() == "a🦦"
    assert tokens[1].token == "bytes:\\xf0"


@pytest.mark.parametrize(
    ("switch", "thinks"),
    [
        (THINK, True),
        ({"reasoning_effort": "low"}, True),
        ({"reasoning_effort": "none"}, False),
        ({"reasoning_effort": "high", "chat_template_kwargs": {"enable_thinking": False}}, False),
    ],
)
def test_reasoning_is_switched_and_kept_out_of_the_content(qwen, switch, thinks):
    message = forced(qwen, "Hm.</think>Yes." if thinks else "Yes.", extra=switch).message
    assert message.content == "Yes."
    assert getattr(message, "reasoning_content", None) == ("Hm." if thinks else None)


def test_reasoning_is_counted_and_can_be_cut_short(qwen):
    usage = qwen.chat(say="xyz</think>Y", **THINK)["usage"]
    assert usage["completion_tokens_details"]["reasoning_tokens"] == 4
    reply = qwen.chat(thinking_budget=2, max_tokens=12, logit_bias={"120": 100}, **THINK)
    assert reply["choices"][0]["message"]["reasoning_content"] == "xx"
    assert reply["choices"][0]["message"]["content"].startswith("x")


@pytest.mark.parametrize("roles", ["system system user", "developer user", "user system user"])
def test_system_messages_may_come_anywhere(qwen, roles):
    messages = [{"role": role, "content": "x"} for role in roles.split()]
    assert qwen.chat(messages=messages, say="Y")["choices"][0]["message"]["content"] == "Y"


def test_a_last_message_can_be_continued(qwen):
    messages = [*user("Hi"), {"role": "assistant", "content": "xyz"}]
    reply = qwen.chat(messages=messages, continue_final_message=True)
    prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nxyz"
    raw = qwen.post("/v1/completions", {"prompt": prompt}).json
    assert reply["usage"]["prompt_tokens"] == raw["usage"]["prompt_tokens"]


def continued(text):
    return {
        "messages": [*user("Hi"), {"role": "assistant", "content": text}],
        "continue_final_message": True,
    }


@pytest.mark.parametrize("start", ["<think>Let me", [{"type": "text", "text": "<think>\nLet me"}]])
def test_reasoning_can_be_continued(qwen, start):
    reply = qwen.chat(**continued(start), say=" see.</think>Yes", max_tokens=50)
    message = reply["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == (" see.", "Yes")
    prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\nLet me"
    raw = qwen.post("/v1/completions", {"prompt": prompt}).json
    assert reply["usage"]["prompt_tokens"] == raw["usage"]["prompt_tokens"]


def test_a_continued_answer_fits_its_schema_as_a_whole(qwen):
    wanted = {"type": "json_schema", "json_schema": {"schema": {"const": {"a": True}}}}
    for start, rest in [
        ("{", '"a":true}'),
        (' {\n  "a" : ', "true}"),
        ('<think>Hm</think>\n{"a":', "true}"),
    ]:
        reply = qwen.chat(**continued(start), response_format=wanted, max_tokens=50)
        assert "".join(reply["choices"][0]["message"]["content"].split()) == rest
    for start in ["Sure", '{"a ', '{"a":tr ']:
        response = qwen.post(CHAT, chat_body(**continued(start), response_format=wanted))
        assert response.status == 400 and "fits the schema" in response.error


def test_a_required_call_cannot_be_continued(qwen):
    body = chat_body(**continued("<tool_call>\n"), tools=[CLOCK], tool_choice="required")
    response = qwen.post(CHAT, body)
    assert response.status == 400 and "tool call" in response.error


def test_a_tag_within_a_continued_answer_opens_no_reasoning(qwen):
    reply = qwen.chat(**continued("Use <think>"), say=" tags")
    assert reply["choices"][0]["message"]["content"] == " tags"


def test_tool_calls_are_parsed_and_can_be_answered(qwen):
    say = f"Hm.</think>Checking now.\n{CALL}\n{CALL}"
    choice = forced(qwen, say, extra=THINK, tools=[WEATHER, CLOCK])
    message = choice.message
    assert (message.reasoning_content, message.content) == ("Hm.", "Checking now.")
    assert choice.finish_reason == "tool_calls"
    first, second = message.tool_calls
    assert first.id != second.id and first.function.name == "weather"
    assert json.loads(first.function.arguments) == {"city": "Oslo", "days": 2}
    result = {"role": "tool", "tool_call_id": first.id, "content": "Rain"}
    history = [*user("Hi"), {**message.model_dump(), "content": None}, result]
    assert forced(qwen, "Wet.", messages=history, tools=[WEATHER]).message.content == "Wet."
    assert forced(qwen, CALL, tools=[WEATHER]).message.content is None
    assert forced(qwen, CALL, tools=[WEATHER], tool_choice="none").message.content == CALL


@pytest.mark.parametrize("name", ["llama", "qwen"])  # The first one's template knows no tools.
def test_a_required_or_named_tool_is_called(request, name):
    server = request.getfixturevalue(name)
    fields = {"max_tokens": 400, "parallel_tool_calls": False}
    choice = create(server, tools=[WEATHER], tool_choice="required", **fields).choices[0]
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert 1 <= json.loads(choice.message.tool_calls[0].function.arguments)["days"] <= 9
    for tool in ("weather", "clock"):
        named = {"type": "function", "function": {"name": tool}}
        message = (
            create(server, tools=[WEATHER, CLOCK], tool_choice=named, **fields).choices[0].message
        )
        assert [call.function.name for call in message.tool_calls] == [tool]


@pytest.mark.parametrize("extra", [{}, {**THINK, "thinking_budget": 4}])
def test_an_answer_fits_its_schema(qwen, extra):
    fields = {"model": "m", "messages": user("Write a poem"), "response_format": Ticket}
    message = qwen.openai.chat.completions.parse(**fields, extra_body=extra).choices[0].message
    assert json.loads(message.content) == message.parsed.model_dump()
    with pytest.raises(openai.LengthFinishReasonError):
        qwen.openai.chat.completions.parse(**fields, max_tokens=3)


def test_a_schema_that_cannot_be_enforced_is_refused_before_any_work(qwen):
    passes = qwen.metric("passes_total")
    schema = {"type": "string", "not": {"maxLength": 3}}
    form = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    response = qwen.post(CHAT, chat_body(response_format=form, stream=True))
    assert response.status == 400 and "not" in response.error
    assert qwen.metric("passes_total") == passes


def test_pictures_are_told_apart_by_content(qwen):
    red, yellow = picture("red"), picture("yellow")
    pair, swapped, again = (
        create(qwen, parts, logprobs=True)
        for parts in ([red, yellow], [yellow, red], [red, yellow])
    )
    assert scores(pair) == scores(again) != scores(swapped)
    cached = again.usage.prompt_tokens_details.cached_tokens
    assert again.usage.prompt_tokens - cached == EMPTY_REASONING_TOKENS
    assert pair.usage.prompt_tokens > create(qwen, [red]).usage.prompt_tokens


def test_small_pictures_are_scaled_and_absurd_ones_refused(qwen, llama, tmp_path):
    for size in ((1, 1), (300, 9)):
        assert qwen.post(CHAT, chat_body([picture("red", size)])).status == 200
    Image.new("RGB", (64, 64)).save(tmp_path / "real.png")
    urls = [str(tmp_path / "real.png"), f"file://{tmp_path}/real.png", "data:image/png;base64,AAAA"]
    for url in [*urls, f"{llama.url}/health"]:
        response = qwen.post(CHAT, chat_body([{"type": "image_url", "image_url": {"url": url}}]))
        assert response.status == 400 and "messages[0].content[0]" in response.error
    assert qwen.post(CHAT, chat_body([picture("red", (2, 2000))])).status == 400
    many = [picture("red", (2048, 2048))] * 200
    assert "pixels in all, once they are scaled" in qwen.post(CHAT, chat_body(many)).error
    assert llama.post(CHAT, chat_body([picture("red")])).status == 400


def test_a_long_prompt_is_refused_with_both_counts(llama):
    with pytest.raises(
        openai.BadRequestError, match=r"prompt is too long.* 5\d\d\d .* 4096"
    ) as info:
        create(llama, "x" * 5000, stream=True)
    assert info.value.code == "context_length_exceeded"


def test_a_prompt_of_megabytes_is_refused_by_its_size(llama):
    text = "x" * (4 * 2**20 + 1)
    for response in [
        llama.post(CHAT, chat_body(text)),
        llama.post("/v1/completions", {"prompt": text}),
    ]:
        assert response.status == 400 and "bytes, and the limit is 4194304" in response.error


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"messages": {}}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": None}, "messages"),
        ({"messages": [None]}, "messages[0]"),
        ({"messages": [{"role": "robot", "content": ""}]}, "messages[0].role"),
        ({"messages": user(5)}, "messages[0].content"),
        ({"stream": "yes"}, "stream"),
        ({"model": 4}, "model"),
        ({"temperature": -1}, "temperature"),
        ({"top_p": "1"}, "top_p"),
        ({"max_tokens": 1.5}, "max_tokens"),
        ({"max_tokens": -2}, "max_tokens"),
        ({"n": 0}, "n"),
        ({"n": 1e300}, "n"),
        ({"seed": "1"}, "seed"),
        ({"stop": [1]}, "stop[0]"),
        ({"stop": ["x"] * 65}, "stop"),
        ({"top_logprobs": 21}, "top_logprobs"),
        ({"top_logprobs": 20, "n": 64, "max_tokens": 1000}, "logprobs"),
        ({"logit_bias": {"x": 1}}, "logit_bias"),
        ({"logit_bias": {"999": 1}}, "logit_bias"),
        ({"logit_bias": {"1": 101}}, "logit_bias.1"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
        ({"tools": [CLOCK], "tool_choice": "always"}, "tool_choice"),
        ({"response_format": {"type": "xml"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
        ({"reasoning_effort": 1}, "reasoning_effort"),
        ({"chat_template_kwargs": []}, "chat_template_kwargs"),
        ({"functions": [{}]}, "functions"),
        ({"modalities": ["audio"]}, "modalities[0]"),
    ],
)
def test_a_wrong_field_is_named(llama, fields, name):
    response = llama.post(CHAT, chat_body(**fields))
    assert response.status == 400 and response.error.startswith(name + " "), response.text


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": None},
        {"prompt": []},
        {"prompt": [320]},
        {"prompt": [1, None]},
        {"prompt": ["a"] * 65},
        {"suffix": "x"},
        {"best_of": 2},
        {"echo": True, "logprobs": 1},
    ],
)
def test_what_completions_cannot_do_is_refused(llama, fields):
    assert llama.post("/v1/completions", {"prompt": "a", **fields}).status == 400


def test_a_failure_of_the_engine_spoils_only_its_request(qwen):
    response = qwen.post(CHAT, chat_body(say="abcdef", fail_after=2))
    assert (response.status, response.headers["X-Should-Retry"]) == (500, "false")
    with pytest.raises(openai.APIError, match="asked for"):
        list(create(qwen, stream=True, extra={"say": "abcdef", "fail_after": 2}))
    assert forced(qwen, "Fine").message.content == "Fine"
