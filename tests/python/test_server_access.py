"""Keys, what they keep apart, and what errors tell a client about the machine."""

import json
import re
import shutil
import subprocess

import pytest
from serving import CHAT, Endpoint, Server, chat_body, user

EVERYWHERE = ("--host", "0.0.0.0")
SECRET = "My PIN is 4821, and nobody else may learn it. " * 3
ROUTES = {
    CHAT: chat_body(SECRET),
    "/v1/completions": {"prompt": SECRET},
    "/v1/responses": {"input": SECRET, "max_output_tokens": 1},
    "/v1/messages": chat_body(SECRET),
}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_beyond_loopback_a_key_is_made_and_printed(minnow, text_bundle):
    with Server(minnow, text_bundle, *EVERYWHERE, "--quiet") as server:
        (key,) = re.findall(r"sk-minnow-[0-9a-f]{48}", server.log)
        assert server.post(CHAT, chat_body()).status == 401
        assert server.post(CHAT, chat_body(), bearer(key)).status == 200
    command = [minnow.binary, "serve", text_bundle, "--port", "0", "--json", *EVERYWHERE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=minnow.env) as process:
        try:
            ready = json.loads(process.stdout.readline())
            other = Endpoint(int(ready["url"].rsplit(":", 1)[1]))
            assert other.get("/v1/models", bearer(ready["api_key"])).status == 200
            assert other.get("/v1/models", bearer(key)).status == 401
        finally:
            process.terminate()


def test_no_key_is_made_if_one_is_given_or_none_is_wanted(minnow, text_bundle):
    with Server(minnow, text_bundle, *EVERYWHERE, env={"MINNOW_API_KEY": "sesame\n"}) as server:
        assert server.get("/v1/models", bearer("sesame")).status == 200
        assert "key" not in server.log
    empty = {"MINNOW_API_KEY": ""}
    with Server(minnow, text_bundle, *EVERYWHERE, "--no-api-key", env=empty) as server:
        assert server.get("/v1/models").status == 200
        assert "anyone" in server.log


@pytest.mark.parametrize(
    ("flags", "env", "reason"),
    [
        ([], {"MINNOW_API_KEY": ""}, "MINNOW_API_KEY is empty"),
        ([], {"MINNOW_API_KEY": " \n"}, "MINNOW_API_KEY is empty"),
        (["--api-key", "a", "--api-key", " "], {}, "--api-key is empty"),
        (["--api-key", "a", "--no-api-key"], {}, "cannot go with"),
    ],
)
def test_an_empty_or_contradicted_key_is_an_error(minnow, text_bundle, flags, env, reason):
    assert reason in minnow("serve", text_bundle, "--port", 0, *flags, env=env, expect=2).stderr


@pytest.fixture(scope="module")
def two_keys(minnow, text_bundle):
    with Server(minnow, text_bundle, "--api-key", "ann", "--api-key", "bob") as server:
        yield server


@pytest.mark.parametrize("route", ROUTES)
def test_each_key_and_salt_has_its_own_cache(two_keys, route):
    def cached(headers, salt):
        response = two_keys.post(route, {**ROUTES[route], "cache_salt": salt}, headers)
        assert response.status == 200, response.text
        return int(
            re.search(r'"(?:cached_tokens|cache_read_input_tokens)":(\d+)', response.text)[1]
        )

    assert cached(bearer("ann"), route) == 0
    assert cached({"x-api-key": "ann"}, route) > 100
    assert cached(bearer("bob"), route) == 0
    assert cached(bearer("bob"), route) > 100
    assert cached(bearer("ann"), route + "2") == 0
    assert two_keys.post(route, ROUTES[route], bearer("cat")).status == 401


def test_keys_with_no_salt_share_nothing(two_keys):
    replies = [two_keys.post(CHAT, chat_body(SECRET), bearer(key)) for key in ("ann", "bob", "ann")]
    cached = [r.json["usage"]["prompt_tokens_details"]["cached_tokens"] for r in replies]
    assert cached[:2] == [0, 0] and cached[2] > 100


def test_a_render_s_progress_does_not_show_another_key_s_prompt(minnow, image_bundle):
    body = {"prompt": "A cat", "size": "32x32", "steps": 1, "stream": True}
    with Server(minnow, image_bundle, "--api-key", "ann", "--api-key", "bob") as server:
        streams = [
            server.post("/v1/images/generations", body, bearer(key)).text
            for key in ("ann", "ann", "bob")
        ]
    assert ["Reading the prompt" in stream for stream in streams] == [True, False, True]


@pytest.mark.parametrize("relative", [False, True])
def test_errors_name_no_path_of_the_server(minnow, text_bundle, tmp_path, monkeypatch, relative):
    private = tmp_path / "Ann Smith" / "private (models)"
    for name in ("wordless", "gone"):
        shutil.copytree(text_bundle, private / name)
    config = private / "wordless" / "llm_config.json"
    broken = {**json.loads(config.read_text()), "jinja": {"chat_template": "{% if %}"}}
    config.write_text(json.dumps(broken))
    monkeypatch.chdir(tmp_path)
    root = private.relative_to(tmp_path) if relative else private
    with Server(minnow, root / "wordless", root / "gone") as server:
        for file in (private / "gone").glob("*.weight"):
            file.unlink()
        requests = [(route, {**body, "model": "gone"}) for route, body in ROUTES.items()]
        requests += [
            (CHAT, chat_body(model="wordless")),
            ("/v1/messages/count_tokens", {"model": "wordless", "messages": user("Hi")}),
        ]
        for route, body in requests:
            for stream in (False, True):
                text = server.post(route, {**body, "stream": stream}).text
                assert '"error":{' in text, text
                assert not re.search(f"Smith|private|models|{tmp_path.name}", text), text
        assert "Ann Smith" in server.log


def test_an_error_in_a_stream_names_no_path(minnow, text_bundle):
    fields = {"stream": True, "say": "xyz", "fail_after": 1}
    with Server.driver(minnow, text_bundle) as server:
        for route, body in ROUTES.items():
            response = server.post(route, {**body, **fields, "max_output_tokens": 8})
            assert response.events[-1]["error"]["message"].startswith("weights.bin: ")
            assert "/srv" not in response.text
