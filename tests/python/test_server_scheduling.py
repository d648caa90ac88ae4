"""Many requests at once: batching, the queue, clients that leave, several models, pictures."""

import base64
import contextlib
import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from PIL import Image
from serving import CHAT, Response, Server, chat_body, user, wait_until

IMAGES = "/v1/images/generations"
ENDLESS = {"max_tokens": 10_000, "ignore_eos": True, "pause_ms": 5}


@contextlib.contextmanager
def in_progress(server, body, path=CHAT):
    with contextlib.closing(server.start("POST", path, body)) as connection:
        yield connection


@pytest.mark.parametrize("bundle", ["text_bundle", "vision_bundle"])
def test_concurrent_chats_share_passes_and_equal_each_alone(minnow, request, bundle):
    def ask(server, i, **fields):
        sampling = {"temperature": i % 2, "seed": i, "logprobs": True, "ignore_eos": True}
        return server.chat(f"Question {i} " * (1 + 9 * i), max_tokens=40, **sampling, **fields)

    model = request.getfixturevalue(bundle)
    with Server.driver(minnow, model) as server:
        alone = [ask(server, i)["choices"] for i in range(6)]
    with Server.driver(minnow, model) as server, ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda i: ask(server, i, pause_ms=2), range(6)))
        assert [reply["choices"] for reply in replies] == alone
        assert server.metric("generated_tokens_total") == 240
        assert server.metric("passes_total") < 240 - server.metric("accepted_tokens_total")


def test_only_the_changed_tail_of_a_recurrent_chat_is_read(minnow, vision_bundle):
    def ask(server, messages):
        thinking = {"chat_template_kwargs": {"enable_thinking": True}}
        return server.chat(messages=messages, logprobs=True, **thinking)

    chats = [[{"role": "system", "content": "xyz " * 500}, *user("Turn 0")]]
    for turn in range(1, 5):
        chats.append([*chats[-1], {"role": "assistant", "content": "Ok"}, *user(f"Turn {turn}")])
    chats += [chats[-1], [*chats[2][:-1], *user("Edited")]]
    with Server.driver(minnow, vision_bundle) as server:
        replies = [ask(server, messages) for messages in chats]
    for usage in (reply["usage"] for reply in replies[1:]):
        assert usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"] < 50
    with Server.driver(minnow, vision_bundle) as cold:
        assert ask(cold, chats[-1])["choices"] == replies[-1]["choices"]


def test_a_full_queue_gives_429_and_leaving_frees_a_place(minnow, text_bundle):
    with Server.driver(minnow, text_bundle, parallel=1, queue=1) as server:
        with in_progress(server, chat_body(**ENDLESS)):
            wait_until(lambda: server.metric("replies_running") == 1)
            with in_progress(server, chat_body()):
                wait_until(lambda: server.metric("replies_waiting") == 1)
                with pytest.raises(openai.RateLimitError) as info:
                    server.openai.chat.completions.create(model="m", **chat_body(stream=True))
                assert info.value.response.headers["Retry-After"] == "1"
            wait_until(lambda: server.metric("replies_waiting") == 0)
        assert server.chat(say="Y")["choices"][0]["message"]["content"] == "Y"
        assert server.metric("replies_cancelled_total") == 2


@pytest.mark.parametrize("stream", [False, True])
def test_work_on_a_prompt_stops_when_its_client_leaves(minnow, vision_bundle, stream):
    with Server.driver(minnow, vision_bundle) as cold:
        expected = cold.chat(logprobs=True)["choices"]
    with Server.driver(minnow, vision_bundle, chunk=64) as server:
        with in_progress(server, chat_body("x" * 8000, stream=stream, pause_ms=400)):
            wait_until(lambda: server.metric("prefilled_tokens_total") > 0)
        wait_until(lambda: f"499 {CHAT}" in server.log)
        read = server.metric("prefilled_tokens_total")
        server.wait_until_idle()
        assert server.metric("prefilled_tokens_total") <= read + 64 < 8000
        assert server.chat(logprobs=True)["choices"] == expected


def test_a_short_chat_is_not_held_up_by_a_long_prompt(minnow, text_bundle):
    with (
        Server.driver(minnow, text_bundle, chunk=32) as server,
        in_progress(server, chat_body("x" * 16000, pause_ms=20)),
    ):
        wait_until(lambda: server.metric("prefilled_tokens_total") > 0)
        server.chat()
        assert server.metric("prefilled_tokens_total") < 16000


def test_a_prompt_does_not_wait_for_its_twin_in_another_scope(minnow, text_bundle):
    def slow(salt):
        return chat_body("x" * 16000, pause_ms=20, cache_salt=salt)

    with Server.driver(minnow, text_bundle, chunk=32) as server, in_progress(server, slow("ann")):
        wait_until(lambda: server.metric("prefilled_tokens_total") > 0)
        with in_progress(server, slow("bob")), in_progress(server, slow("ann")):
            wait_until(
                lambda: (
                    (server.metric("replies_running"), server.metric("replies_waiting")) == (2, 1)
                )
            )
            assert server.metric("prefilled_tokens_total") < 16000
            assert server.metric("cached_tokens_total") == 0


@pytest.fixture
def two_models(text_bundle, vision_bundle, tmp_path):
    return (
        shutil.copytree(text_bundle, tmp_path / 'the "llama"'),
        shutil.copytree(vision_bundle, tmp_path / "qwen"),
    )


def loaded(server):
    return [model["minnow"]["loaded"] for model in server.get("/v1/models").json["data"]]


def test_several_models_are_listed_and_loaded_on_demand(minnow, two_models):
    llama, qwen = two_models
    with Server(minnow, llama, qwen / "config.json", qwen, "--context", 999) as server:
        names = ['the "llama"', "qwen", "qwen-2"]
        assert [model.id for model in server.openai.models.list()] == names
        assert [(m.display_name, m.max_input_tokens) for m in server.anthropic.models.list()] == [
            (name, 998) for name in names
        ]
        assert server.anthropic.models.retrieve(names[0]).created_at.year >= 2024
        abilities = {"kind": "chat", "loaded": False, "vision": True, "thinking": True}
        assert server.openai.models.retrieve("qwen").minnow == abilities
        assert server.chat()["model"] == names[0]
        assert loaded(server) == [True, False, False]
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(lambda _: server.chat(model="qwen")["model"], range(4))) == {
                "qwen"
            }
        assert loaded(server) == [True, True, False] and server.log.count("loaded qwen ") == 1
        assert 'minnow_model_loaded{model="the \\"llama\\""} 1\n' in server.get("/metrics").text
        for response in (
            server.post(CHAT, chat_body(model="gpt-4o")),
            server.get("/v1/models/a/b"),
        ):
            assert response.status == 404 and ", ".join(names) in response.error
        assert server.post(IMAGES, {"prompt": "A cat"}).status == 404


def test_an_idle_model_is_unloaded_and_comes_back(minnow, two_models):
    llama, _ = two_models
    with Server(minnow, llama, "--idle-unload", 0.1) as server:
        before = server.chat(logprobs=True)["choices"]
        wait_until(lambda: loaded(server) == [False])
        moved = llama.rename(llama.with_name("moved"))
        response = server.post(CHAT, chat_body())
        assert response.status == 500 and "could not be loaded" in response.error
        moved.rename(llama)
        assert server.chat(logprobs=True)["choices"] == before


def test_when_memory_is_short_an_unused_model_makes_room(minnow, two_models):
    with Server.driver(minnow, *two_models, free_memory=1) as server:
        server.chat(model="qwen")
        assert loaded(server) == [False, True]
        with in_progress(server, chat_body(model="qwen", **ENDLESS)):
            wait_until(lambda: server.metric("replies_running") == 1)
            server.chat()
            wait_until(lambda: loaded(server) == [False, True])
            assert server.metric("replies_running") == 1


@pytest.fixture(scope="module")
def studio(minnow, text_bundle, image_bundle):
    with Server.driver(minnow, image_bundle, text_bundle, render_queue=1) as server:
        yield server


def pixels(encoded):
    return Image.open(io.BytesIO(base64.b64decode(encoded)))


def test_a_picture_equals_the_command_line_s(studio, minnow, image_bundle, tmp_path):
    flags = ["--width", 96, "--height", 64, "--steps", 3, "--seed", 8, "--out", tmp_path / "a.png"]
    minnow("image", "A cat", "--model", image_bundle, *flags)
    fields = {"prompt": "A cat", "size": "100x64", "model": "dall-e-3"}
    reply = studio.openai.images.generate(**fields, n=2, extra_body={"steps": 3, "seed": 7})
    first, second = (pixels(entry.b64_json) for entry in reply.data)
    assert second.tobytes() == Image.open(tmp_path / "a.png").tobytes() != first.tobytes()
    assert (reply.size, second.size, reply.data[1].seed) == ("96x64", (96, 64), 8)

    stream = studio.openai.images.generate(
        **fields, stream=True, extra_body={"steps": 3, "seed": 8}
    )
    *progress, last = stream
    assert {event.type for event in progress} == {"image_generation.progress"}
    assert {(1, 3), (2, 3), (3, 3)} <= {(event.done, event.total) for event in progress}
    assert (last.type, last.b64_json) == ("image_generation.completed", reply.data[1].b64_json)


def test_a_picture_may_be_a_jpeg_in_a_data_url(studio):
    fields = {"output_format": "jpeg", "response_format": "url", "size": "32x32", "steps": 1}
    kind, data = (
        studio.post(IMAGES, {"prompt": "A cat", **fields}).json["data"][0]["url"].split(",")
    )
    assert (kind, pixels(data).format) == ("data:image/jpeg;base64", "JPEG")


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": None},
        {"prompt": " "},
        {"size": "64"},
        {"size": "9999x64"},
        {"steps": 0},
        {"seed": -1},
    ],
)
def test_a_wrong_field_of_a_picture_is_named(studio, fields):
    response = studio.post(IMAGES, {"prompt": "A cat", "stream": True, **fields})
    assert response.status == 400 and next(iter(fields)) in response.error


def test_a_client_that_has_left_costs_nobody_a_place_among_the_renders(studio):
    long = {"prompt": "A cat", "size": "1024x1024", "steps": 1000, "n": 10, "stream": True}
    with in_progress(studio, long, IMAGES) as rendering, rendering.getresponse() as stream:
        assert b"progress" in stream.readline()
        for _ in range(3):
            with in_progress(studio, long, IMAGES) as waiting, waiting.getresponse() as queued:
                assert queued.status == 200
    wait_until(lambda: studio.metric("renders") == 0)


def test_chat_goes_on_during_a_render_which_can_be_cancelled(studio):
    long = {"prompt": "A cat", "size": "1024x1024", "steps": 1000, "n": 10, "stream": True}
    short = {"prompt": "A dog", "size": "32x32", "steps": 1}
    with contextlib.ExitStack() as stack:
        with in_progress(studio, long, IMAGES) as rendering, rendering.getresponse() as stream:
            assert b"progress" in stream.readline()
            queued = stack.enter_context(in_progress(studio, short, IMAGES))
            wait_until(lambda: studio.metric("renders") == 2)
            assert studio.post(IMAGES, short).status == 429
            assert studio.chat(say="Y")["choices"][0]["message"]["content"] == "Y"
            assert studio.metric("renders") == 2
        assert pixels(Response(queued.getresponse()).json["data"][0]["b64_json"]).size == (32, 32)
