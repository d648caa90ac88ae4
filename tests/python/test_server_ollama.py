"""Ollama's routes for replies and vectors, through the `ollama` package where it can say it."""

import base64
from datetime import UTC, datetime

import numpy as np
import ollama
import pytest
from safetensors.numpy import load_file
from server_samples import CALL, WEATHER, Ticket, picture
from serving import Server, user, wait_until
from tiny_encoders import POSITIONS, tiny_bert

CHAT, GENERATE = "/api/chat", "/api/generate"
GREEDY = {"temperature": 0, "num_predict": 8}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("ollama") / "bert", normalize=False)


@pytest.fixture(scope="module")
def server(minnow, text_bundle, bert):
    with Server(minnow, text_bundle, bert, "--context", 400) as running:
        yield running


@pytest.fixture(scope="module")
def driver(minnow, vision_bundle):
    with Server.driver(minnow, vision_bundle, keep_alive_seconds=0.05) as running:
        yield running


def said(driver, say, route=CHAT, **fields):
    response = driver.post(route, {"model": "model", "say": [say], "stream": False} | fields)
    assert response.status == 200, response.text
    return response.json


def loaded(server):
    return {model.model: model for model in server.ollama.ps().models}


def test_a_chat_is_that_of_openais_route_whole_or_streamed(server):
    expected = server.chat("Hi")
    text = expected["choices"][0]["message"]["content"]
    whole = server.ollama.chat("model:latest", user("Hi"), options=GREEDY)
    assert (whole.model, whole.message.content) == ("model:latest", text)
    assert (whole.done, whole.done_reason, whole.eval_count) == (True, "length", 8)
    assert whole.prompt_eval_count == expected["usage"]["prompt_tokens"]
    assert whole.total_duration > whole.eval_duration > 0
    *pieces, last = server.ollama.chat("model", user("Hi"), options=GREEDY, stream=True)
    assert "".join(piece.message.content for piece in pieces) == text
    assert not any(piece.done for piece in pieces)
    assert (last.done, last.message.content, last.eval_count) == (True, "", 8)
    assert server.ollama.generate("model", "Hi", options=GREEDY).response == text


def test_curl_needs_no_content_type_and_gets_a_stream(server):
    response = server.post(GENERATE, {"model": "model", "prompt": "Hi", "options": GREEDY})
    assert response.headers["Content-Type"] == "application/x-ndjson"
    assert [line["done"] for line in response.lines][-2:] == [False, True]
    for path in ["/", "/api/version", "/api/tags"]:
        assert server.request("HEAD", path).status == 200
    assert all(part.isdigit() for part in server.get("/api/version").json["version"].split("."))


def test_options_reach_the_sampler(server):
    def reply(**options):
        options = {"num_predict": 24} | options
        return server.ollama.generate("model", "Hi", options=options).context

    greedy = reply(temperature=0)
    drawn = reply(temperature=5, seed=3)
    assert greedy != drawn == reply(temperature=5, seed=3) != reply(temperature=5, seed=4)
    for narrow in [{"top_k": 1}, {"top_p": 0.0001}, {"min_p": 1}]:
        assert reply(temperature=5, seed=3, **narrow) == greedy
    for other in [{"typical_p": 0.1}, {"tfs_z": 0.1}]:
        assert reply(temperature=5, seed=3, **other) != drawn
    penalised = reply(temperature=0, repeat_penalty=10)
    assert penalised == reply(temperature=0, repeat_penalty=10, repeat_last_n=64) != greedy
    assert reply(temperature=0, repeat_penalty=10, repeat_last_n=1) != penalised
    assert reply(temperature=0, repeat_penalty=10, repeat_last_n=0) == greedy


def test_a_stop_string_ends_it_and_unused_options_are_named(driver):
    options = {"stop": ["c"], "num_predict": -1, "num_gpu": 0, "mirostat": 2, "top_k": None}
    body = {"model": "model", "prompt": "Hi", "say": ["abcd"], "options": options, "user": "me"}
    response = driver.post(GENERATE, body | {"stream": False})
    assert (response.json["response"], response.json["done_reason"]) == ("ab", "stop")
    assert response.headers["Minnow-Ignored"] == "say, user, options.num_gpu, options.mirostat"


def test_format_binds_the_answer(server):
    options = {"temperature": 1, "seed": 1, "num_predict": 150}
    reply = server.ollama.chat(
        "model", user("Hi"), format=Ticket.model_json_schema(), options=options
    )
    Ticket.model_validate_json(reply.message.content)
    assert (
        server.ollama.generate("model", "Hi", format="json", options=GREEDY).response.lstrip()[0]
        == "{"
    )


def test_log_probabilities_are_those_of_openais_route(server):
    expected = server.chat("Hi", logprobs=True, top_logprobs=2)["choices"][0]["logprobs"]["content"]
    asked = {"options": GREEDY, "logprobs": True, "top_logprobs": 2}
    whole = server.ollama.chat("model", user("Hi"), **asked).logprobs
    assert [token.logprob for token in whole] == [token["logprob"] for token in expected]
    assert len(whole[0].top_logprobs) == 2
    pieces = server.ollama.chat("model", user("Hi"), stream=True, **asked)
    assert [token for piece in pieces for token in piece.logprobs or []] == whole


def test_calls_have_objects_for_arguments_and_come_back_as_history(driver):
    asked = {"messages": user("Rain?"), "tools": [WEATHER]}
    whole = ollama.ChatResponse(**said(driver, CALL + "\n" + CALL, **asked))
    assert whole.done_reason == "stop"
    assert [(call.function.name, call.function.arguments) for call in whole.message.tool_calls] == [
        ("weather", {"city": "Oslo", "days": 2})
    ] * 2
    lines = driver.post(CHAT, {"model": "model", "say": [CALL + "\n" + CALL]} | asked).lines
    streamed = [call for line in lines for call in line["message"].get("tool_calls", [])]
    assert [call["function"]["index"] for call in streamed] == [0, 1]

    calls = {"role": "assistant", "tool_calls": [whole.message.tool_calls[0].model_dump()]}
    result = {"role": "tool", "tool_name": "weather", "content": "Sleet"}
    said(driver, "Yes", messages=[*user("Rain?"), calls, result], tools=[WEATHER])
    assert '"city": "Oslo"' in driver.last_prompt
    assert "<|im_start|>tool\nSleet" in driver.last_prompt


def test_thinking_is_kept_apart_and_can_be_switched_off(driver, server):
    say = "Easy.</think>Four"
    message = said(driver, say, messages=user("2+2"), think=True)["message"]
    assert (message["thinking"], message["content"]) == ("Easy.", "Four")
    reply = said(driver, say, GENERATE, prompt="2+2", think="low")
    assert (reply["thinking"], reply["response"]) == ("Easy.", "Four")
    assert "thinking" not in said(driver, "Four", messages=user("2+2"), think=False)["message"]
    assert driver.last_prompt.rstrip().endswith("</think>")
    assert driver.ollama.show("model").capabilities == ["completion", "tools", "vision", "thinking"]
    with pytest.raises(ollama.ResponseError, match="does not support thinking"):
        server.ollama.chat("model", user("Hi"), think=True)


def test_images_are_seen_as_on_openais_route(driver, server, tmp_path):
    part = picture("red")
    file = base64.b64decode(part["image_url"]["url"].split(",")[1])
    expected = driver.chat([part, {"type": "text", "text": "What?"}])
    message = {"role": "user", "content": "What?", "images": [file]}
    reply = driver.ollama.chat("model", [message], options=GREEDY)
    assert reply.prompt_eval_count == expected["usage"]["prompt_tokens"]
    assert reply.message.content == expected["choices"][0]["message"]["content"]
    generated = driver.ollama.generate("model", "What?", images=[file], options=GREEDY)
    assert generated.response == reply.message.content
    with pytest.raises(ollama.ResponseError) as refusal:
        server.ollama.chat("model", [message])
    assert refusal.value.status_code == 400
    (tmp_path / "red.png").write_bytes(file)
    by_path = {"model": "model", "prompt": "What?", "images": [str(tmp_path / "red.png")]}
    assert driver.post(GENERATE, by_path).status == 400


def test_generate_has_a_system_text_a_raw_prompt_and_a_context(driver):
    first = said(driver, "Hello", GENERATE, prompt="Hi", system="Be brief.")
    opening = driver.last_prompt
    assert "system\nBe brief." in opening
    second = said(driver, "Bye", GENERATE, prompt="Go", context=first["context"])
    assert second["context"][: len(first["context"])] == first["context"]
    text = driver.post("/detokenize", {"tokens": second["context"]}).json["content"]
    assert text.startswith(opening + "Hello<|im_end|><|im_start|>user\nGo")
    for raw in [{"raw": True}, {"template": "{{ .Prompt }}"}]:
        assert "context" not in said(driver, "c", GENERATE, prompt="a b", **raw)
        assert driver.last_prompt == "a b"


def test_a_context_keeps_one_bos_and_is_shortened_to_fit(server):
    first = server.ollama.generate("model", "Hi", options=GREEDY).context
    second = server.ollama.generate("model", "Hi", options=GREEDY, context=first).context
    assert second.count(first[0]) == 1
    long = server.ollama.generate("model", "Hi", options=GREEDY, context=[97] * 1000)
    assert (long.prompt_eval_count, long.eval_count) == (400 - 8, 8)


def test_a_last_assistant_message_is_continued(driver):
    messages = [*user("Count"), {"role": "Assistant", "content": "One, two"}]
    assert said(driver, ", three", messages=messages)["message"]["content"] == ", three"
    assert driver.last_prompt.endswith("One, two")


def test_the_oldest_turns_give_way_and_the_response_says_so(server):
    system = {"role": "system", "content": "Be brief."}
    turns = []
    for letter in "abcdef":
        turns += [*user(letter * 100), {"role": "assistant", "content": "Yes"}]
    body = {"model": "model", "stream": False, "options": GREEDY}

    def ask(history, **fields):
        return server.post(CHAT, body | {"messages": [system, *history, *user("And?")]} | fields)

    cut, short = ask(turns), ask(turns[-4:])
    assert cut.headers["Minnow-Dropped-Messages"] == "8"
    assert "Minnow-Dropped-Messages" not in short.headers
    for key in ["message", "prompt_eval_count"]:
        assert cut.json[key] == short.json[key]
    assert ask(turns, options=GREEDY | {"num_ctx": 8}).headers["Minnow-Dropped-Messages"] == "12"
    assert "prompt is too long" in ask(turns, truncate=False).json["error"]
    assert server.post(CHAT, body | {"messages": user("a" * 500)}).status == 400


def test_an_empty_request_loads_or_unloads(server):
    assert server.ollama.generate("model", keep_alive=0).done_reason == "unload"
    assert "model:latest" not in loaded(server)
    assert server.ollama.chat("model", keep_alive="1h30m").done_reason == "load"
    entry = loaded(server)["model:latest"]
    assert 5000 < (entry.expires_at - datetime.now(UTC)).total_seconds() < 5402
    assert (entry.context_length, entry.size_vram) == (400, 0)
    server.ollama.generate("model", keep_alive=-1)
    assert loaded(server)["model:latest"].expires_at.year > datetime.now(UTC).year + 50
    for keep_alive in [0, "20ms"]:
        assert server.ollama.generate("model", "Hi", options=GREEDY, keep_alive=keep_alive).done
        wait_until(lambda: "model:latest" not in loaded(server))
    server.ollama.embed("bert", "")
    assert "bert:latest" in loaded(server)
    server.ollama.generate("bert", keep_alive=0)
    assert "bert:latest" not in loaded(server)


def test_vectors_are_the_commands_and_only_embed_normalises(minnow, server, bert):
    texts = ["The fish.", "Café?"]
    expected = np.array(minnow.json("embed", bert, *texts)["embeddings"])
    np.testing.assert_allclose(server.ollama.embeddings("bert", texts[0]).embedding, expected[0])

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    for dimensions in [None, 4, 10_000]:
        reply = server.ollama.embed("bert", texts, dimensions=dimensions)
        np.testing.assert_allclose(reply.embeddings, unit(expected[:, :dimensions]), atol=1e-6)
    assert server.ollama.embed("bert", "a " * 500).prompt_eval_count == POSITIONS
    with pytest.raises(ollama.ResponseError):
        server.ollama.embed("bert", "a " * 500, truncate=False)
    assert server.ollama.embed("bert", []).embeddings == []
    assert server.ollama.embeddings("bert", "").embedding == []


def test_tags_and_show_describe_the_models(server, text_bundle, bert):
    listed = {model.model: model for model in server.ollama.list().models}
    assert set(listed) == {"model:latest", "bert:latest"}
    model = listed["model:latest"]
    assert model.size == sum(file.stat().st_size for file in text_bundle.iterdir())
    assert (model.details.format, model.details.family) == ("mnn", "llama")
    assert model.digest != listed["bert:latest"].digest
    shown = server.ollama.show("MODEL:latest")
    assert shown.modelinfo["llama.context_length"] == 400
    assert (shown.capabilities, shown.parameters) == (["completion", "tools"], "num_ctx 400")
    weights = sum(tensor.size for tensor in load_file(bert / "model.safetensors").values())
    assert server.ollama.show("bert").modelinfo["general.parameter_count"] == weights
    assert server.post("/api/show", {"name": "bert"}).json["capabilities"] == ["embedding"]


@pytest.mark.parametrize(
    ("route", "body", "status", "reason"),
    [
        (CHAT, {"model": "llama3", "messages": user("Hi")}, 404, "model 'llama3' not found"),
        ("/api/show", {"model": "model:7b"}, 404, "not found"),
        (CHAT, {"model": None}, 400, "model is required"),
        (CHAT, {"mesages": user("Hi")}, 400, "did you mean messages"),
        (CHAT, {"messages": [None]}, 400, "messages[0]"),
        (CHAT, {"messages": [{"role": "bot", "content": ""}]}, 400, "role"),
        (CHAT, {"messages": user("Hi"), "model": "bert"}, 400, "does not support chat"),
        ("/api/embed", {"input": "Hi"}, 400, "does not support embeddings"),
        ("/api/embed", {"model": "bert", "input": [1]}, 400, "input[0]"),
        (GENERATE, {"prompt": "Hi", "options": {"top_k": "4"}}, 400, "options.top_k"),
        (GENERATE, {"prompt": "Hi", "format": "yaml"}, 400, "format"),
        (GENERATE, {"prompt": "Hi", "raw": True, "system": "x"}, 400, "raw"),
        (GENERATE, {"prompt": "Hi", "template": "{{ .System }}"}, 400, "template"),
        (GENERATE, {"prompt": "Hi", "context": [10**6]}, 400, "1000000"),
        (GENERATE, {"prompt": "Hi", "suffix": "x"}, 400, "does not support insert"),
        *[(GENERATE, {"keep_alive": bad}, 400, "keep_alive") for bad in ["", "m", "5x", "1h5", []]],
        ("/api/create", {}, 404, "no route"),
    ],
)
def test_a_fault_is_a_string_with_a_status(server, route, body, status, reason):
    response = server.post(route, {"model": "model"} | body)
    assert response.status == status
    assert list(response.json) == ["error"]
    assert reason in response.json["error"]


def test_a_slow_stream_is_all_json_and_a_failure_is_its_last_line(driver):
    body = {"model": "model", "prompt": "Slow", "say": ["abc"], "pause_ms": 200, "fail_after": 1}
    *lines, last = driver.post(GENERATE, body).lines
    assert {line["response"] for line in lines} == {"", "a"}
    assert last == {"error": "weights.bin: a failure that was asked for"}


def test_the_routes_work_without_their_version(server):
    body = {"messages": user("Hi"), "max_tokens": 2, "temperature": 0}
    for route, key in [("/chat/completions", "choices"), ("/messages", "content")]:
        assert server.post(route, body).json[key] == server.post("/v1" + route, body).json[key]
    assert server.post("/embeddings", {"input": "Hi"}).json["model"] == "bert"
    assert server.get("/models/model").json["context_length"] == 400
    assert [model["id"] for model in server.get("/models").json["data"]] == [
        "model",
        "bert",
    ]
