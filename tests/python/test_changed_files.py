"""Files that change under a loaded model."""

import contextlib
import json
import os
import shutil

import pytest
from serving import CHAT, Response, Server, chat_body, wait_until
from test_cli_chat import Chat
from tiny_models import tiny_bundle, tiny_image_bundle

IMAGES = "/v1/images/generations"
PICTURE = {"prompt": "A cat", "size": "32x32", "steps": 2, "seed": 1}


def answer(server, **fields):
    return server.chat(logprobs=True, **fields)["choices"]


@pytest.fixture(scope="module")
def twin(bin_dir, tmp_path_factory):
    """The text bundle's shape, with other weights."""
    return tiny_bundle(bin_dir, tmp_path_factory.mktemp("twin") / "model", seed=2)


@pytest.fixture(scope="module")
def twin_s_answer(minnow, twin):
    with Server(minnow, twin) as server:
        return answer(server)


@pytest.fixture
def served(text_bundle, tmp_path):
    return shutil.copytree(text_bundle, tmp_path / "served")


def copy_over(source, target):
    for file in source.iterdir():
        shutil.copyfile(file, target / file.name)


def copy_over_keeping_dates(source, target):
    dates = {file: file.stat() for file in target.iterdir()}
    copy_over(source, target)
    for file, old in dates.items():
        os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))


def swap_folders(source, target):
    shutil.rmtree(target)
    shutil.copytree(source, target)


def truncate(_, target):
    os.truncate(target / "llm.mnn.weight", 100)


def touch_and_chmod(folder):
    for file in folder.iterdir():
        file.touch()
        file.chmod(0o600)


@pytest.mark.parametrize("change", [copy_over, copy_over_keeping_dates, swap_folders])
def test_the_next_request_gets_the_new_model(minnow, served, twin, twin_s_answer, change):
    with Server(minnow, served) as server:
        assert answer(server) != twin_s_answer
        change(twin, served)
        assert answer(server) == twin_s_answer


def test_a_model_that_was_not_loaded_yet_gets_its_new_settings(minnow, twin, served, vision_bundle):
    with Server(minnow, vision_bundle) as alone:
        expected = answer(alone)
    with Server(minnow, twin, served) as server:
        swap_folders(vision_bundle, served)
        assert answer(server, model="served") == expected
        assert server.get("/v1/models/served").json["minnow"]["vision"]


def test_a_damaged_model_is_refused_until_it_is_mended(minnow, served, twin, twin_s_answer):
    with Server(minnow, served, twin) as server:
        answer(server)
        truncate(twin, served)
        response = server.post(CHAT, chat_body())
        assert response.status == 500 and "truncated" in response.error
        assert answer(server, model="model") == twin_s_answer
        copy_over(twin, served)
        assert answer(server) == twin_s_answer


def test_packed_weights_that_are_cut_short_are_packed_again(minnow, served, tmp_path):
    home = tmp_path / "home"
    with Server(minnow, served, env={"MINNOW_HOME": str(home)}) as server:
        before = answer(server)
        (packed,) = home.rglob("*.packed")
        os.truncate(packed, 0)
        assert answer(server) == before


@contextlib.contextmanager
def slow_reply(server, tokens):
    body = chat_body(max_tokens=tokens, ignore_eos=True, logprobs=True, pause_ms=5)
    passes = server.metric("passes_total")
    with contextlib.closing(server.start("POST", CHAT, body)) as connection:
        wait_until(lambda: server.metric("passes_total") > passes + 2)
        yield lambda: Response(connection.getresponse())


@pytest.mark.parametrize("change", [copy_over, copy_over_keeping_dates, truncate])
def test_a_change_in_the_middle_of_a_reply_fails_it(minnow, served, twin, twin_s_answer, change):
    with Server.driver(minnow, served) as server:
        with slow_reply(server, 10_000) as outcome:
            change(twin, served)
            response = outcome()
        assert response.status == 500 and "has changed" in response.error
        copy_over(twin, served)
        assert answer(server) == twin_s_answer


@pytest.mark.parametrize("renamed", [False, True])
def test_a_reply_outlasts_a_touch_or_a_rename(minnow, served, twin, twin_s_answer, renamed):
    with Server.driver(minnow, served, draft="off") as server:
        expected = answer(server, max_tokens=200, ignore_eos=True)
        with slow_reply(server, 200) as outcome:
            if renamed:
                swap_folders(twin, served)
                assert answer(server) == twin_s_answer
            else:
                touch_and_chmod(served)
            assert outcome().json["choices"] == expected
        cached = server.chat()["usage"]["prompt_tokens_details"]["cached_tokens"]
        assert cached > 0 and server.log.count("loaded served") == 1 + renamed


def test_an_edited_setting_takes_effect(minnow, served):
    def generated(server):
        return server.chat(max_tokens=None, ignore_eos=True)["usage"]["completion_tokens"]

    def limit_replies(tokens):
        config = json.loads((served / "config.json").read_text())
        (served / "config.json").write_text(json.dumps({**config, "max_new_tokens": tokens}))

    limit_replies(5)
    with Server(minnow, served) as server:
        assert generated(server) == 5
        limit_replies(7)
        assert generated(server) == 7


def test_a_chat_outlasts_a_touch_and_refuses_other_weights(minnow, served, twin, tmp_path):
    original = shutil.copytree(served, tmp_path / "original")
    chat = Chat(minnow, served, tmp_path, [], {})
    with contextlib.closing(chat.terminal):
        touch_and_chmod(served)
        assert "error:" not in chat.say("Hi")
        for change in (copy_over, truncate):
            change(twin, served)
            assert "has changed" in chat.say("And now?")
        assert chat.texts("user")[0] == "Hi"
        copy_over(original, served)
        assert "error:" not in chat.say("/retry")


def test_an_image_model_is_refused_or_opened_again(minnow, bin_dir, image_bundle, twin, tmp_path):
    other = tiny_image_bundle(bin_dir, tmp_path / "other", seed=2)
    with Server(minnow, other) as alone:
        expected = alone.post(IMAGES, PICTURE).json["data"]
    painter = shutil.copytree(image_bundle, tmp_path / "painter")
    with Server(minnow, painter, twin) as server:
        assert server.post(IMAGES, PICTURE).json["data"] != expected
        long = {**PICTURE, "size": "256x256", "steps": 1000, "n": 10, "stream": True}
        with contextlib.closing(server.start("POST", IMAGES, long)) as rendering:
            stream = rendering.getresponse()
            while b"Denoising" not in stream.readline():
                pass
            os.truncate(painter / "dit.mnn.weight", 100)
            assert b"has changed" in stream.read()
        response = server.post(IMAGES, PICTURE)
        assert response.status == 500 and "truncated" in response.error
        answer(server)
        copy_over(other, painter)
        assert server.post(IMAGES, PICTURE).json["data"] == expected
