"""A request's fields are applied or refused by name; only metadata passes unheeded."""

import json
import re

import pytest
from serving import CHAT, Server, chat_body, user

RESPONSES, MESSAGES, COMPLETIONS = "/v1/responses", "/v1/messages", "/v1/completions"
IMAGES = "/v1/images/generations"
BODIES = {
    CHAT: {"messages": user("Hi")},
    COMPLETIONS: {"prompt": "Hi"},
    RESPONSES: {"input": "Hi"},
    MESSAGES: {"messages": user("Hi")},
    IMAGES: {"prompt": "A cat", "size": "32x32", "steps": 2, "seed": 1},
}
TEXT_ROUTES = [CHAT, COMPLETIONS, RESPONSES, MESSAGES]
SCHEMA = {"const": {"a": 1}}
DIGIT = {"type": "custom", "format": {"type": "grammar", "syntax": "regex", "definition": "[0-9]"}}


@pytest.fixture(scope="module")
def server(minnow, vision_bundle, image_bundle):
    with Server.driver(minnow, vision_bundle, image_bundle) as running:
        yield running


def post(server, route, **fields):
    return server.post(route, BODIES[route] | fields)


def text_of(server, route, **fields):
    response = post(server, route, **fields)
    assert response.status == 200, response.text
    ignored = set(response.headers.get("Minnow-Ignored", "say").split(", "))
    assert ignored <= ({"say", "think"} if route == COMPLETIONS else {"say"})
    reply = response.json
    if route == RESPONSES:
        return reply["output"][-1]["content"][0]["text"]
    if route == MESSAGES:
        return reply["content"][-1]["text"]
    choice = reply["choices"][0]
    return choice["message"]["content"] if route == CHAT else choice["text"]


@pytest.mark.parametrize("route", TEXT_ROUTES)
def test_each_spelling_of_a_limit_applies(server, route):
    names = (
        "max_tokens max_completion_tokens max_output_tokens max_new_tokens n_predict num_predict"
    )
    for name in names.split():
        assert text_of(server, route, say="x" * 20, **{name: 3}) == "xxx"
        assert text_of(server, route, say="x" * 20, **{name: -1}) == "x" * 20
    assert text_of(server, route, say="x" * 20, max_tokens=8, n_predict=2) == "xx"
    for stop in ({"stop": "y"}, {"stop_sequences": ["y"]}, {"stop_token_ids": [ord("y")]}):
        assert text_of(server, route, say="xyz", **stop) == "x"


def test_no_limit_outranks_the_server_s_default(minnow, text_bundle):
    with Server(minnow, text_bundle, "--max-tokens", 4, "--context", 128) as server:
        assert server.chat(max_tokens=-1, ignore_eos=True)["usage"]["total_tokens"] >= 128
        assert server.get("/v1/models").json["data"][0]["max_input_tokens"] == 127


@pytest.mark.parametrize("route", [CHAT, RESPONSES, MESSAGES])
@pytest.mark.parametrize(
    ("on", "off"),
    [
        ({"enable_thinking": True}, {"enable_thinking": False, "reasoning_effort": "high"}),
        ({"think": True}, {"think": False}),
        ({"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}),
        ({"reasoning": {"effort": "low"}}, {"reasoning": {"enabled": False}}),
        ({"output_config": {"effort": "max"}}, {"reasoning_effort": "none"}),
    ],
)
def test_each_switch_for_thinking_applies(server, route, on, off):
    assert text_of(server, route, say="Hm.</think>Yes", **on) == "Yes"
    assert text_of(server, route, say="Hm.</think>Yes", **off).startswith("Hm.")


@pytest.mark.parametrize("route", TEXT_ROUTES)
@pytest.mark.parametrize(
    "fields",
    [
        {"json_schema": SCHEMA},
        {"json_schema": {"name": "x", "schema": SCHEMA}},
        {"guided_json": json.dumps(SCHEMA), "response_format": {"type": "json_object"}},
        {"structured_outputs": {"json": SCHEMA}},
        {"format": SCHEMA},
        {"text": {"format": {"type": "json_schema", "schema": SCHEMA}}},
        {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"schema": SCHEMA},
                "schema": {"const": "outer"},
            }
        },
    ],
)
def test_each_spelling_of_a_schema_is_enforced(server, route, fields):
    text = text_of(server, route, max_tokens=200, think=False, **fields)
    assert json.loads(text) == {"a": 1}


def test_sampling_has_other_servers_spellings(server):
    def text(**fields):
        return text_of(server, CHAT, max_tokens=30, ignore_eos=True, think=False, **fields)

    assert text(do_sample=False, temperature=9) == text(temperature=0)
    assert text(random_seed=4, temperature=9) == text(seed=4, temperature=9)
    assert text(seed=-1, temperature=9) != text(seed=-1, temperature=9)


@pytest.mark.parametrize("route", TEXT_ROUTES)
@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty"])
def test_penalties_count_only_the_reply(server, route, penalty):
    prompt = {"prompt": "xx", "input": "xx", "messages": user("xx")}
    fields = {name: prompt[name] for name in BODIES[route]} | {penalty: 100, "think": False}
    bias = {"120": 60, "121": 30}
    assert text_of(server, route, temperature=0, max_tokens=2, logit_bias=bias, **fields) == "xy"


@pytest.mark.parametrize(
    ("route", "fields", "words"),
    [
        (CHAT, {"grammar": 'root ::= "a"'}, "grammar .* response_format"),
        (COMPLETIONS, {"guided_regex": "a+"}, "guided_regex .* response_format"),
        (CHAT, {"guided_choice": ["a"]}, "guided_choice .* response_format"),
        (
            CHAT,
            {"structured_outputs": {"regex": "a"}},
            "structured_outputs.regex .* response_format",
        ),
        (CHAT, {"json_schema": SCHEMA, "guided_json": {"const": 2}}, "guided_json and json_schema"),
        (CHAT, {"temprature": 1}, "temprature .* temperature"),
        (CHAT, {"maxTokens": 1}, "maxTokens .* max_tokens"),
        (CHAT, {"steram": True}, "steram .* stream"),
        (MESSAGES, {"sytem": "Be brief"}, "sytem .* system"),
        (RESPONSES, {"instruction": "Be brief"}, "instruction .* instructions"),
        (CHAT, {"system": "Be brief"}, "system "),
        (CHAT, {"typical_p": 0.5}, "typical_p "),
        (CHAT, {"min_tokens": 5}, "min_tokens "),
        (CHAT, {"mirostat": 2}, "mirostat "),
        (CHAT, {"length_penalty": 2}, "length_penalty "),
        (CHAT, {"options": {"num_predict": 1}}, "options "),
        (CHAT, {"add_generation_prompt": False}, "add_generation_prompt "),
        (MESSAGES, {"n": 2}, "n "),
        (COMPLETIONS, {"tools": [{}]}, "tools "),
        (COMPLETIONS, {"enable_thinking": True}, "enable_thinking "),
        (CHAT, {"chat_template_kwargs": {"enable_thinkng": False}}, ".*thinkng .* enable_thinking"),
        (CHAT, {"tools": [{"function": {"name": "f", "paramters": {}}}]}, ".*paramters "),
        (CHAT, {"tools": [{"type": "functoin", "name": "f"}]}, r"tools\[0\].type "),
        (CHAT, {"messages": [{"role": "user", "contnet": "Hi"}]}, ".*contnet .* content"),
        (CHAT, {"messages": [{"role": "user", "text": "Hi"}]}, ".*text .* content"),
        (CHAT, {"messages": [{"role": "assistant", "Content": "a"}, *user("Hi")]}, ".*Content "),
        (CHAT, {"messages": [{"role": "user"}]}, r"messages\[0\].content is missing"),
        (CHAT, {"messages": [{**user("Hi")[0], "images": ["AAAA"]}]}, r"messages\[0\].images "),
        (MESSAGES, {"messages": [{"role": "user", "contents": "Hi"}]}, ".*contents .* content"),
        (RESPONSES, {"input": [{"role": "user", "conent": "Hi"}]}, ".*conent .* content"),
        (RESPONSES, {"tools": [{"type": "namespace", "name": "n" * 257}]}, ".*name is over 256"),
        (RESPONSES, {"tools": [{"name": f"f{i}"} for i in range(2049)]}, ".* 2048 tools"),
        (RESPONSES, {"tools": [{**DIGIT, "name": f"f{i}"} for i in range(33)]}, ".* 32 regular"),
        (CHAT, {"cache_salt": "s" * 1025}, "cache_salt is over"),
        (IMAGES, {"negative_promt": "dog"}, "negative_promt .* negative_prompt"),
        (IMAGES, {"negative_prompt": "dog"}, ".*negative_prompt.*guidance_scale"),
        (IMAGES, {"image": "AAAA"}, "image "),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(server, route, fields, words):
    response = post(server, route, **fields)
    assert response.status == 400 and re.match(words, response.error), response.text


@pytest.mark.parametrize("route", TEXT_ROUTES)
def test_metadata_and_settings_that_are_off_pass(server, route):
    metadata = {"user": "u", "store": False, "service_tier": "auto", "prompt_cache_key": "k"}
    metadata |= {"speed": "fast", "client_metadata": {}, "context_management": {"edits": []}}
    off = {"typical_p": 1, "mirostat": 0, "mirostat_tau": 5, "length_penalty": 1.0, "grammar": ""}
    response = post(server, route, say="Y", **metadata, **off, **{"next\r\nyear": 1})
    assert response.status == 200, response.text
    ignored = response.headers["Minnow-Ignored"].split(", ")
    assert ignored == ["say", *metadata, *off, "next??year"]


def test_a_picture_takes_the_fields_of_diffusers(server):
    def picture(**fields):
        response = post(server, IMAGES, quality="hd", **fields)
        assert response.status == 200, response.text
        return response.json["data"][0]["b64_json"]

    assert picture(steps=None, num_inference_steps=3) == picture(steps=3) != picture()
    assert picture(size=None, width=64, height=32) == picture(size="64x32")
    away = {"negative_prompt": "A dog"}
    assert picture(**away, true_cfg_scale=3) == picture(**away, guidance_scale=3) != picture()


def test_a_prefix_is_continued(server):
    started = {"role": "assistant", "content": "xyz"}
    marked = server.post(CHAT, chat_body(messages=[*user("Hi"), {**started, "prefix": True}]))
    flags = {"continue_final_message": True, "add_generation_prompt": False}
    assert (
        marked.json["choices"] == server.chat(messages=[*user("Hi"), started], **flags)["choices"]
    )
