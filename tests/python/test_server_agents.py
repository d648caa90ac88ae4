"""What Codex CLI, Claude Code and the SDKs send, and what the model is shown of it."""

import base64
import json

import openai
import pytest
from server_samples import CALL, CLOCK, WEATHER, picture
from serving import CHAT, Server, user
from test_server_dialects import ANTHROPIC_TOOL, RESPONSES_TOOL, input_tokens, message, respond
from tiny_models import tiny_bundle

RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
BILLING = "x-anthropic-billing-header: cc_version=2.1.0; cc_entrypoint=cli; cch={};"
LARK = {"type": "grammar", "syntax": "lark", "definition": 'start: "*** Begin Patch"'}
PATCH = {"type": "custom", "name": "apply_patch", "description": "Edits.", "format": LARK}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}
HOSTED = [{"type": name} for name in ("web_search", "tool_search", "image_generation")]
HOSTED += [{"type": "mcp", "server_label": "x"}, {"type": "file_search", "vector_store_ids": []}]


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": f"Of {name}.", "tools": list(tools)}


def call_of(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.fixture(scope="module")
def server(minnow, vision_bundle):
    with Server.driver(minnow, vision_bundle) as running:
        yield running


@pytest.fixture(scope="module")
def llama(minnow, text_bundle):
    """It sees no pictures, and its template knows no tools."""
    with Server.driver(minnow, text_bundle, keep_alive_seconds=0.01) as running:
        yield running


def prompt_of(server, route, **body):
    response = server.post(route, {"say": "", **body})
    assert response.status == 200, response.text
    return server.last_prompt


def test_hosted_tools_are_skipped(server):
    alone = prompt_of(server, RESPONSES, input="Hi", tools=[RESPONSES_TOOL])
    assert respond(server, CALL, tools=[*HOSTED, RESPONSES_TOOL]).output[0].name == "weather"
    assert server.last_prompt == alone
    only = server.post(RESPONSES, {"input": "Hi", "tools": HOSTED[:1], "max_output_tokens": 1})
    assert (only.status, only.headers["Minnow-Ignored"]) == (200, "tools[0]")
    hosted = {"type": "web_search_20250305", "name": "web_search"}
    assert message(server, CALL, tools=[hosted, ANTHROPIC_TOOL]).content[0].name == "weather"
    assert "web_search" not in server.last_prompt


def test_a_custom_tool_takes_free_text_both_ways(server):
    patch = '*** Begin Patch\n+ "a\\b"'
    say = call_of("apply_patch", input=patch)
    (call,) = respond(server, say, tools=[PATCH]).output
    assert (call.type, call.name, call.input) == ("custom_tool_call", "apply_patch", patch)
    assert "lark grammar" in server.last_prompt and "Begin Patch" in server.last_prompt
    fields = {"model": "m", "input": "Hi", "tools": [PATCH], "extra_body": {"say": say}}
    with server.openai.responses.stream(**fields) as stream:
        events = {event.type: event for event in stream}
    assert events["response.custom_tool_call_input.delta"].delta == patch
    assert events["response.custom_tool_call_input.done"].input == patch
    output = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "Done!"}
    respond(server, "Good.", input=[*user("Hi"), call, output], tools=[PATCH])
    replayed = server.last_prompt
    assert "Done!" in replayed and replayed.count("Begin Patch") == 2

    nested = {"type": "custom", "custom": {k: v for k, v in PATCH.items() if k != "type"}}
    chat = {"model": "m", "tools": [nested], "extra_body": {"say": say, "think": False}}
    said = server.openai.chat.completions.create(messages=user("Hi"), **chat).choices[0].message
    assert (said.tool_calls[0].type, said.tool_calls[0].custom.input) == ("custom", patch)
    result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "Done!"}
    history = [*user("Hi"), said.model_dump(), result]
    assert prompt_of(server, CHAT, messages=history, tools=[nested]) == replayed


def test_a_custom_tool_s_regex_is_enforced(server):
    tool = {**PATCH, "format": {"type": "grammar", "syntax": "regex", "definition": "[0-9]{3}"}}
    choice = {"type": "custom", "name": "apply_patch"}
    (call,) = respond(server, tools=[RESPONSES_TOOL, tool], tool_choice=choice).output
    assert len(call.input) == 3 and call.input.isdigit()


def test_a_namespace_comes_back_beside_the_name(server):
    (call,) = respond(server, CALL, tools=[namespace("met", RESPONSES_TOOL, PATCH)]).output
    assert (call.type, call.namespace, call.name) == ("function_call", "met", "weather")
    assert "Of met." in server.last_prompt
    tools = [RESPONSES_TOOL, namespace("met", RESPONSES_TOOL), namespace("sea", RESPONSES_TOOL)]
    calls = respond(server, CALL + call_of("sea__weather", days=1), tools=tools).output
    assert [(c.namespace, c.name) for c in calls] == [(None, "weather"), ("sea", "weather")]
    results = [{"type": "function_call_output", "call_id": c.call_id, "output": ""} for c in calls]
    respond(server, "Wet.", input=[*user("Hi"), *calls, *results], tools=tools)
    assert server.last_prompt.count("sea__weather") == 2


def test_tools_that_a_client_s_search_finds_can_be_called(server):
    (search,) = respond(server, call_of("tool_search", query="rain"), tools=[SEARCH]).output
    assert (search.type, search.execution) == ("tool_search_call", "client")
    assert search.arguments == {"query": "rain"}
    tools = [namespace("met", RESPONSES_TOOL)]
    found = {"type": "tool_search_output", "call_id": search.call_id, "tools": tools}
    history = [*user("Hi"), search, found, search, found]
    assert respond(server, CALL, input=history, tools=[SEARCH]).output[0].namespace == "met"


def test_a_history_may_change_the_tools_and_the_effort(server):
    added = {"type": "additional_tools", "role": "developer", "tools": [CLOCK]}
    update = {"type": "configuration_update", "reasoning": {"effort": "high"}}
    update["tools"] = {"remove": [{"type": "function", "name": "weather"}]}
    items = [added, *user("Hi"), update]
    prompt = prompt_of(server, RESPONSES, input=items, tools=[RESPONSES_TOOL])
    assert prompt == prompt_of(server, CHAT, messages=user("Hi"), tools=[CLOCK], think=True)


def exchange(kind, call, output):
    return [
        {"type": f"{kind}_call", "call_id": "c", **call},
        {"type": f"{kind}_call_output", "call_id": "c", **output},
    ]


FILE = {"type": "input_file", "filename": "a.txt"}
FUNCTION = {"name": "f", "arguments": "{}"}
SHOT = {"type": "computer_screenshot", "image_url": picture("red")["image_url"]["url"]}
ITEMS = [
    exchange("local_shell", {"action": {"command": ["Asked"]}}, {"output": "Told"}),
    exchange("shell", {"action": {"commands": ["Asked"]}}, {"output": [{"stdout": "Told"}]}),
    exchange("apply_patch", {"operation": {"diff": "Asked"}}, {"output": "Told"}),
    exchange("function", {"name": "Asked", "arguments": '{"port": "Ber'}, {"output": "Told"}),
    exchange("custom_tool", {"name": "f", "input": "Asked"}, {"output": [SHOT, FILE]}),
    exchange("computer", {"action": {"type": "type", "text": "Asked"}}, {"output": SHOT}),
    [{"type": "mcp_call", "id": "m", "name": "Asked", "arguments": "{}", "output": "Told"}],
    [{"type": "file_search_call", "id": "f", "queries": ["Asked"], "results": [{"text": "Told"}]}],
    [{"type": "code_interpreter_call", "id": "i", "code": "Asked", "outputs": [{"logs": "Told"}]}],
    [
        {"type": "program", "call_id": "p", "code": "Asked"},
        {"type": "program_output", "call_id": "p", "result": "Told"},
    ],
    [{"type": "agent_message", "content": [{"type": "input_text", "text": "Told"}]}],
    [{"type": "current_time_reminder", "current_time": "Told"}],
    [{"type": "compaction", "encrypted_content": "Sealed"}],
    [{"type": "reasoning", "summary": [], "content": None, "encrypted_content": "Sealed"}],
    [{"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search"}}],
    [{"type": "image_generation_call", "id": "g", "result": "Sealed"}],
    [{"type": "mcp_list_tools", "tools": []}, {"type": "mcp_approval_response", "approve": True}],
    [{"type": "item_reference", "id": "rs_1"}],
]


def assert_shown(prompt, sent):
    for word in ("Asked", "Told"):
        assert (word in prompt) == (word in json.dumps(sent)), prompt
    assert "Sealed" not in prompt


@pytest.mark.parametrize("name", ["server", "llama"])
@pytest.mark.parametrize("items", ITEMS, ids=lambda items: items[0]["type"])
def test_each_item_of_a_history_is_read(request, name, items):
    history = [*user("Hi"), *items, *user("Go on")]
    prompt = prompt_of(request.getfixturevalue(name), RESPONSES, input=history, tools=HOSTED)
    assert_shown(prompt, items)


def test_a_file_of_text_is_read_and_a_user_s_pdf_is_refused(server):
    def bodies(data):
        url = f"data:application/octet-stream;base64,{encoded(data)}"
        source = {"type": "base64", "media_type": "application/pdf", "data": encoded(data)}
        yield RESPONSES, {"input": user([{**FILE, "file_data": url}])}
        yield CHAT, {"messages": user([{"type": "file", "file": {"file_data": url}}])}
        yield MESSAGES, {"messages": user([{"type": "document", "source": source}])}

    for route, body in bodies("Grüße".encode("utf-16")):
        assert "Grüße" in prompt_of(server, route, **body)
    for route, body in bodies(b"%PDF-1.7"):
        response = server.post(route, body)
        assert response.status == 400 and "content[0] is a PDF" in response.error


def test_a_silent_response_is_kept_alive_by_events(llama):
    fields = {"model": "m", "input": "Hi", "extra_body": {"say": "xy", "pause_ms": 250}}
    with llama.openai.responses.stream(**fields) as stream:
        events = list(stream)
        assert stream.get_final_response().output_text == "xy"
    assert [event.sequence_number for event in events] == list(range(len(events)))
    alive = [e.response.output_text for e in events if e.type == "response.in_progress"]
    assert "x" in alive


def test_a_failed_response_says_why_to_codex_and_to_the_sdk(llama):
    failing = {"say": "xyz", "fail_after": 1}
    *_, failed, last = llama.post(RESPONSES, {"input": "Hi", "stream": True, **failing}).events
    openai.types.responses.ResponseFailedEvent.model_validate(failed)
    assert failed["response"]["error"]["message"] == last["message"]
    with pytest.raises(openai.APIError, match="asked for"):
        list(llama.openai.responses.create(model="m", input="Hi", stream=True, extra_body=failing))


def test_allowed_tools_are_the_only_ones(server):
    subset = {"mode": "required", "tools": [{"type": "function", "name": "clock"}, *HOSTED[:1]]}
    tools = [RESPONSES_TOOL, {"type": "function", **CLOCK["function"]}]
    fields = {"tools": tools, "parallel_tool_calls": False}
    (call,) = respond(server, tool_choice={"type": "allowed_tools", **subset}, **fields).output
    assert call.name == "clock"
    nested = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [CLOCK]}}
    server.chat(say="", tool_choice=nested, tools=[WEATHER, CLOCK])
    assert server.last_prompt == prompt_of(
        server, CHAT, messages=user("Hi"), tools=[WEATHER, CLOCK]
    )
    free = server.chat(
        begin="<tool_call>", tool_choice=nested, max_tokens=200, tools=[WEATHER, CLOCK]
    )
    assert free["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "clock"
    missing = server.post(CHAT, {"messages": user("Hi"), "tools": [WEATHER], "tool_choice": nested})
    assert missing.status == 400 and "tools[0] is not among the tools" in missing.error


@pytest.mark.parametrize("route", [CHAT, RESPONSES, MESSAGES])
def test_a_strict_tool_is_enforced_under_auto(server, route):
    tool = {CHAT: WEATHER["function"], RESPONSES: RESPONSES_TOOL, MESSAGES: ANTHROPIC_TOOL}[route]
    body = {"input" if route == RESPONSES else "messages": user("Hi"), "think": False}
    body |= {"begin": "<tool_call>", "temperature": 0, "max_tokens": 400}
    for strict in (False, True):
        entry = {**tool, "strict": strict}
        tools = [{"type": "function", "function": entry} if route == CHAT else entry]
        reply = server.post(route, {**body, "tools": tools}).json
        said = json.dumps(reply.get("choices") or reply.get("output") or reply["content"])
        assert ('"name": "weather"' in said and "days" in said) == strict


def text_block(text):
    return {"type": "text", "text": text}


@pytest.mark.parametrize(
    "form",
    [
        lambda line, text: [text_block(line), text_block(text)],
        lambda line, text: [text_block(f"{line}\n{text}")],
        lambda line, text: f"{line}\r\n\r\n{text}",
        lambda line, text: f"{line}{text}",
        lambda line, text: f"\n{line.upper().rstrip(';')}\n{text}",
    ],
)
def test_the_billing_line_is_no_part_of_the_prompt(server, form):
    text = "You are an agent; x=1; be brief."
    plain = prompt_of(server, MESSAGES, system=text, messages=user("Hi"))
    message(server, "Yes", system=form(BILLING.format("1a2b3"), text))
    system = form(BILLING.format("ffff0"), text)
    again = message(server, "Yes", system=system)
    assert server.last_prompt == plain
    assert again.usage.cache_read_input_tokens > 0.8 * input_tokens(again)
    for route in (CHAT, MESSAGES):
        messages = [{"role": "system", "content": system}, *user("Hi")]
        assert prompt_of(server, route, messages=messages, think=False) == plain


def test_only_the_system_s_own_billing_line_is_dropped(server):
    line = BILLING.format("1a2b3")
    alone = prompt_of(server, MESSAGES, system=[text_block(line)], messages=user("Hi"))
    assert alone == prompt_of(server, MESSAGES, messages=user("Hi"))
    assert prompt_of(server, MESSAGES, system=f"See {line}", messages=user(line)).count(line) == 2


USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}]}
DOCUMENT = {"type": "document", "source": {"type": "text", "data": "Told"}, "title": "Asked"}
BLOCKS = [
    {"type": "tool_reference", "tool_name": "Told"},
    DOCUMENT,
    {"type": "document", "source": {"type": "content", "content": [text_block("Told")]}},
    {"type": "search_result", "source": "s", "title": "Asked", "content": [text_block("Told")]},
    {"type": "browser_state", "tabs": [{"tab_id": "1", "title": "Told", "url": "u"}]},
    {"type": "container_upload", "file_id": "Told"},
    {"type": "compaction", "content": "Told", "encrypted_content": "Sealed"},
]


def with_result(**result):
    return [*user("Hi"), USE, *user([{"type": "tool_result", "tool_use_id": "c", **result}])]


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block["type"])
def test_each_block_that_is_text_reaches_the_model(server, block):
    for messages in (user([block]), with_result(content=[block])):
        assert_shown(prompt_of(server, MESSAGES, messages=messages), block)


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        (
            "web_search",
            [{"type": "web_search_result", "title": "Told", "encrypted_content": "Sealed"}],
        ),
        ("web_fetch", {"type": "web_fetch_result", "url": "u", "content": DOCUMENT}),
        ("web_fetch", {"type": "web_fetch_tool_result_error", "error_code": "Told"}),
        ("bash_code_execution", {"type": "bash_code_execution_result", "stdout": "Told"}),
        ("tool_search", {"tool_references": BLOCKS[:1]}),
        ("mcp", "Told"),
    ],
)
def test_a_hosted_tool_s_result_is_shown_as_a_result(server, kind, content):
    use = {"type": "server_tool_use", "id": "s", "name": kind, "input": {"query": "Asked"}}
    result = {"type": f"{kind}_tool_result", "tool_use_id": "s", "content": content}
    turn = {"role": "assistant", "content": [use, result, text_block("So.")]}
    prompt = prompt_of(server, MESSAGES, messages=[*user("Hi"), turn, *user("Go on")])
    assert_shown(prompt, turn)
    turns = prompt.split("<|im_start|>")
    assert not [text for text in turns if text.startswith("assistant") and "Told" in text]


def test_what_a_tool_returns_never_ends_the_chat(llama):
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    pdf = {"type": "document", "source": {"type": "base64", "data": encoded(b"%PDF-1.7")}}
    prompt = prompt_of(llama, MESSAGES, messages=with_result(content=[image, pdf]))
    assert "Left out: a picture" in prompt and "Left out: a PDF" in prompt


@pytest.mark.parametrize("failure", [{"is_error": True}, {"status": "failed"}])
def test_the_model_is_told_that_a_tool_failed(server, failure):
    assert "failed" not in prompt_of(server, MESSAGES, messages=with_result(is_error=False))
    assert "failed" in prompt_of(server, MESSAGES, messages=with_result(**failure))
    told = prompt_of(server, MESSAGES, messages=with_result(content="No route", **failure))
    assert "failed.\nNo route" in told


@pytest.mark.parametrize("arguments", ['{"port": "Ber', "", "[1]", "null", "words", [1], None])
def test_replayed_arguments_may_be_anything(server, arguments):
    use = {"role": "assistant", "content": [{**USE["content"][0], "input": arguments}]}
    first, _, result = with_result(content="Told")
    assert "Told" in prompt_of(server, MESSAGES, messages=[first, use, result])
    items = exchange("function", {**FUNCTION, "arguments": arguments}, {"output": "Told"})
    assert "Told" in prompt_of(server, RESPONSES, input=[first, *items])
    calls = [{"id": "c", "function": {**FUNCTION, "arguments": arguments}}]
    chat = [first, {"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": "Told"}]
    assert "Told" in prompt_of(server, CHAT, messages=chat)


def test_thinking_between_tools_follows_only_a_result(server):
    thinking = {"type": "between_tools"}
    assert [block.type for block in message(server, "Yes", thinking=thinking).content] == ["text"]
    after = message(server, "Hm</think>Yes", thinking=thinking, messages=with_result())
    assert [block.type for block in after.content] == ["thinking", "text"]


def test_messages_of_the_system_change_the_tools_and_may_expire(server):
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "weather"}}
    clock = {"type": "tool_definition", "definition": {"name": "clock", "input_schema": {}}}
    messages = [
        *user("Hi"),
        {"role": "system", "content": "Expired", "clear_at": "next_user_message"},
        {"role": "system", "content": [removal, {"type": "tool_addition", "tool": clock}]},
        *user("Again"),
    ]
    prompt = prompt_of(server, MESSAGES, messages=messages, tools=[ANTHROPIC_TOOL])
    assert "clock" in prompt and "weather" not in prompt and "Expired" not in prompt


def test_an_effort_reaches_the_template(minnow, bin_dir, tmp_path):
    bundle = tiny_bundle(bin_dir, tmp_path / "model")
    config = bundle / "llm_config.json"
    jinja = {"chat_template": "{{ reasoning_effort }}: {{ messages[0].content }}"}
    config.write_text(json.dumps({**json.loads(config.read_text()), "jinja": jinja}))
    with Server.driver(minnow, bundle) as server:
        message(server, "Yes", output_config={"effort": "xhigh"})
        assert server.last_prompt.endswith("xhigh: Hi")


def test_a_tools_picture_that_cannot_be_read_does_not_stop_the_chat(minnow, vision_bundle):
    call = {"id": "1", "type": "function", "function": {"name": "draw", "arguments": "{}"}}
    svg = {"type": "image_url", "image_url": {"url": "data:image/svg+xml;base64,PHN2Zy8+"}}
    messages = [
        {"role": "user", "content": "Draw"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": [svg]},
    ]
    with Server(minnow, vision_bundle) as server:
        assert server.chat(messages=messages)["usage"]["completion_tokens"] > 0
