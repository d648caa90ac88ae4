"""Anthropic's messages and OpenAI's responses, which must come to the same as a chat."""

import json

import anthropic
import openai
import pydantic
import pytest
from server_samples import CALL, EMPTY_REASONING_TOKENS, WEATHER, Ticket, picture
from serving import Server, user

FUNCTION = WEATHER["function"]
ANTHROPIC_TOOL = {"name": "weather", "description": "", "input_schema": FUNCTION["parameters"]}
RESPONSES_TOOL = {"type": "function", **FUNCTION}
ARGUMENTS = {"city": "Oslo", "days": 2}
TOOL_HISTORY = [
    *user("Hi"),
    {
        "role": "assistant",
        "content": "Checking.",
        "tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": ARGUMENTS}}],
    },
    {"role": "tool", "tool_call_id": "c", "content": "Rain"},
]


@pytest.fixture(scope="module")
def server(minnow, vision_bundle):
    with Server.driver(minnow, vision_bundle) as running:
        yield running


def assert_same_prompt(server, total, **chat):
    """The request just made had `total` tokens. Only that very prompt is cached so fully."""
    usage = server.chat(**chat)["usage"]
    assert usage["prompt_tokens"] == total
    assert total - usage["prompt_tokens_details"]["cached_tokens"] <= EMPTY_REASONING_TOKENS


def message(server, say=None, **fields):
    """The message, after checking that a stream of the same request comes to the same."""
    extra = {"temperature": 0} | ({"say": say} if say is not None else {})
    fields = {"model": "claude", "max_tokens": 400, "messages": user("Hi"), **fields}
    whole = server.anthropic.messages.create(**fields, extra_body=extra)
    anthropic.types.Message.model_validate(whole.model_dump())
    with server.anthropic.messages.stream(**fields, extra_body=extra) as stream:
        streamed = stream.get_final_message()

    def essence(reply):
        blocks = [
            b.model_dump(include={"type", "text", "thinking", "input"}) for b in reply.content
        ]
        return blocks, reply.stop_reason, reply.stop_sequence, reply.usage.output_tokens

    assert essence(streamed) == essence(whole)
    assert input_tokens(streamed) == input_tokens(whole)
    assert streamed.usage.input_tokens <= EMPTY_REASONING_TOKENS
    return whole


def input_tokens(reply):
    return reply.usage.input_tokens + reply.usage.cache_read_input_tokens


def test_a_message_equals_a_chat(server):
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    reply = message(server, system=system, metadata={"user_id": "u"}, max_tokens=9)
    chat = [{"role": "system", "content": "Be brief."}, *user("Hi")]
    assert_same_prompt(server, input_tokens(reply), messages=chat)
    text = server.chat(messages=chat, max_tokens=9)["choices"][0]["message"]["content"]
    assert reply.content[0].text == text
    counted = server.anthropic.messages.count_tokens(model="m", system=system, messages=user("Hi"))
    assert counted.input_tokens == input_tokens(reply)


@pytest.mark.parametrize(
    ("say", "fields", "ending"),
    [
        ("ab", {}, ("ab", "end_turn", None)),
        ("", {}, ("", "end_turn", None)),
        ("abEND.c", {"stop_sequences": ["X", "END."]}, ("ab", "stop_sequence", "END.")),
        ("xyz", {"max_tokens": 2}, ("xy", "max_tokens", None)),
    ],
)
def test_a_message_says_why_it_stopped(server, say, fields, ending):
    reply = message(server, say, **fields)
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == ending


def test_a_message_has_thinking_text_and_tool_use(server):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    reply = message(
        server, f"Hm.</think>Checking.{CALL}", thinking=thinking, tools=[ANTHROPIC_TOOL]
    )
    thought, text, use = reply.content
    assert (thought.thinking, text.text, use.input) == ("Hm.", "Checking.", ARGUMENTS)
    assert reply.stop_reason == "tool_use"
    result = {"type": "tool_result", "tool_use_id": use.id, "content": "Rain"}
    history = [*user("Hi"), {"role": "assistant", "content": reply.content}, *user([result])]
    after = message(server, "Wet.", messages=history, tools=[ANTHROPIC_TOOL])
    assert_same_prompt(server, input_tokens(after), messages=TOOL_HISTORY, tools=[WEATHER])


@pytest.mark.parametrize("choice", [{"type": "any"}, {"type": "tool", "name": "weather"}])
def test_a_message_obeys_the_tool_choice(server, choice):
    once = {**choice, "disable_parallel_tool_use": True}
    (use,) = message(server, tools=[ANTHROPIC_TOOL], tool_choice=once).content
    assert use.name == "weather" and set(use.input) == {"city", "days"}


def test_a_message_fits_its_schema(server):
    form = {"type": "json_schema", "schema": Ticket.model_json_schema()}
    text = message(server, output_config={"format": form}).content[0].text
    assert Ticket.model_validate_json(text).model_dump_json() == text


def test_a_last_assistant_message_is_continued(server):
    messages = [*user("Count"), {"role": "assistant", "content": "1, 2,"}]
    reply = message(server, " 3", messages=messages)
    assert reply.content[0].text == " 3"
    assert_same_prompt(server, input_tokens(reply), messages=messages, continue_final_message=True)


def test_a_message_may_hold_a_picture(server):
    part = picture("blue")
    data = part["image_url"]["url"].split(",")[1]
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    reply = message(server, "Blue", messages=user([block]))
    assert_same_prompt(server, input_tokens(reply), messages=user([part]))


def test_errors_have_anthropic_s_shape(server):
    with pytest.raises(anthropic.BadRequestError, match=r"messages\[0\].content\[0\].type") as info:
        message(server, messages=user([{"type": "hologram"}]))
    assert info.value.body["type"] == "error"
    assert info.value.body["error"]["type"] == "invalid_request_error"
    failing = {"extra_body": {"say": "abc", "fail_after": 1}, "stream": True, "max_tokens": 9}
    with pytest.raises(anthropic.APIStatusError, match="asked for"):
        list(server.anthropic.messages.create(model="m", messages=user("Hi"), **failing))


def respond(server, say=None, **fields):
    """The response, after checking a stream of the same request against the SDK's own types."""
    extra = {"say": say} if say is not None else {}
    fields = {"model": "m", "input": "Hi", "temperature": 0, "extra_body": extra, **fields}
    whole = server.openai.responses.create(**fields)
    events = list(server.openai.responses.create(**fields, stream=True))
    strict = pydantic.TypeAdapter(openai.types.responses.ResponseStreamEvent)
    for event in events:
        strict.validate_python(event.model_dump(by_alias=True))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[-1].type == f"response.{whole.status}"
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == events[-1].response.output
    assert [item.type for item in done] == [item.type for item in whole.output]
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(deltas) == whole.output_text
    return whole


def test_a_response_equals_a_chat(server):
    items = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Yo"}]}]
    reply = respond(server, input=items, instructions="Be kind.", max_output_tokens=9)
    chat = [{"role": "system", "content": "Be kind."}, *user("Yo")]
    assert_same_prompt(server, reply.usage.input_tokens, messages=chat)
    text = server.chat(messages=chat, max_tokens=9)["choices"][0]["message"]["content"]
    assert reply.output_text == text
    cut = respond(server, "xyz", max_output_tokens=2)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_a_response_has_reasoning_text_and_calls(server):
    fields = {"tools": [RESPONSES_TOOL], "reasoning": {"effort": "low"}}
    say = f"Hm.</think>Checking.{CALL}"
    reply = respond(server, say, **fields)
    thought, text, call = reply.output
    assert (thought.content[0].text, text.content[0].text) == ("Hm.", "Checking.")
    assert json.loads(call.arguments) == ARGUMENTS
    assert reply.usage.output_tokens_details.reasoning_tokens == 4
    with server.openai.responses.stream(
        model="m", input="Hi", extra_body={"say": say}, **fields
    ) as s:
        assert s.get_final_response().output[2].arguments == call.arguments
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Snow"}
    after = respond(
        server, "Cold.", input=[*user("Hi"), *reply.output, result], tools=[RESPONSES_TOOL]
    )
    history = [*TOOL_HISTORY[:2], {**TOOL_HISTORY[2], "content": "Snow"}]
    assert_same_prompt(server, after.usage.input_tokens, messages=history, tools=[WEATHER])


def test_a_response_takes_a_schema_a_named_tool_a_picture_and_logprobs(server):
    parsed = server.openai.responses.parse(model="m", input="A poem", text_format=Ticket)
    assert isinstance(parsed.output_parsed, Ticket)
    named = {"type": "function", "name": "weather"}
    assert respond(server, tools=[RESPONSES_TOOL], tool_choice=named).output[0].name == "weather"
    part = picture("green")
    seen = respond(
        server,
        "xy",
        input=user([{"type": "input_image", "image_url": part["image_url"]["url"]}]),
        top_logprobs=2,
    )
    assert [token.token for token in seen.output[0].content[0].logprobs] == ["x", "y"]
    assert_same_prompt(server, seen.usage.input_tokens, messages=user([part]))


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice.type"),
        ({"input": [{"type": "mesage"}]}, "input[0].type"),
        ({"input": [{"type": "item_reference"}]}, "input[0].type"),
        ({"input": None}, "input"),
    ],
)
def test_what_responses_cannot_do_is_named(server, fields, name):
    response = server.post("/v1/responses", {"input": "Hi", **fields})
    assert (response.status, response.json["error"]["param"]) == (400, name)
