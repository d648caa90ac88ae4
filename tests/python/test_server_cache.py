"""A server that follows the cache; pulling and deleting through it; and `minnow ps`."""

import http.client
import json
import shutil
import subprocess

import ollama
import pytest
from gguf_files import from_checkpoint
from mock_hub import MockHub
from mock_modelscope import MockModelScope
from serving import CHAT, Server, chat_body, user, wait_until
from tiny_encoders import tiny_bert

PULL, DELETE = "/api/pull", "/api/delete"
BUNDLE, CHECKPOINT, ENCODER = "acme/bundle", "acme/Checkpoint", "acme/encoder"
GREEDY = {"temperature": 0, "num_predict": 4}


def files_of(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def hub(text_bundle, tmp_path):
    mock = MockHub()
    mock.publish(BUNDLE, files_of(text_bundle))
    mock.publish(CHECKPOINT, files_of(text_bundle.with_name("model-checkpoint")))
    mock.publish(ENCODER, files_of(tiny_bert(tmp_path / "bert")))
    yield mock
    mock.close()


@pytest.fixture
def env(hub, tmp_path):
    return hub.environment(tmp_path)


@pytest.fixture
def server(minnow, env):
    with Server(minnow, env=env) as running:
        yield running


def offered(server):
    return {model["id"]: model["minnow"] for model in server.get("/v1/models").json["data"]}


def cached(minnow, env):
    return [model["name"] for model in minnow.json("list", env=env)["models"]]


def test_it_starts_empty_and_sees_what_comes_and_goes(minnow, server, env, hub, text_bundle):
    assert (offered(server), server.ollama.list().models) == ({}, [])
    assert "minnow pull" in server.post(CHAT, chat_body()).error
    minnow("pull", BUNDLE, env=env)
    expected = minnow.json("run", text_bundle, "Hi", "--temperature", 0, "--max-tokens", 8)["text"]
    for name in [BUNDLE, "bundle", f"hf.co/{BUNDLE}:latest", "gpt-4o", None]:
        assert server.chat(model=name)["choices"][0]["message"]["content"] == expected
    assert server.post(CHAT, chat_body(model=CHECKPOINT)).status == 404

    for name in [CHECKPOINT, ENCODER]:
        minnow("pull", name, env=env)
    hub.requests.clear()
    assert server.chat(model=None)["model"] == BUNDLE
    assert server.ollama.chat("checkpoint", user("Hi"), options=GREEDY).eval_count == 4
    assert len(server.ollama.embed(ENCODER, "Hi").embeddings) == 1
    assert hub.requests == []
    minnow("rm", BUNDLE, env=env)
    assert server.post(CHAT, chat_body(model=BUNDLE)).status == 404
    assert list(offered(server)) == [CHECKPOINT, ENCODER]
    wait_until(lambda: f"unloaded {BUNDLE}" in server.log)


def test_a_removed_model_is_unloaded_with_no_request(minnow, server, env):
    minnow("pull", BUNDLE, env=env)
    server.chat(model=BUNDLE)
    minnow("rm", BUNDLE, env=env)
    wait_until(lambda: f"unloaded {BUNDLE}" in server.log)
    assert offered(server) == {}


def test_loading_leaves_the_count_of_parameters(minnow, server, env, hub, vision_bundle):
    def size():
        return server.ollama.list().models[0].details.parameter_size

    hub.publish("acme/seeing", files_of(vision_bundle.with_name("model-checkpoint")))
    minnow("pull", "acme/seeing", env=env)
    before = size()
    server.chat(model="acme/seeing")
    assert size() == before != ""


def test_each_of_ollamas_blobs_is_a_model_of_its_own(minnow, text_bundle, tmp_path):
    model = from_checkpoint(text_bundle.with_name("model-checkpoint"))
    (tmp_path / "blobs").mkdir()
    blobs = [model.save(tmp_path / "blobs" / f"sha256-{digit}") for digit in "01"]
    owner = type(minnow)(minnow.binary, tmp_path / "home")
    owner.env["HF_HOME"] = str(tmp_path / "hub")
    for blob in blobs:
        owner("run", blob, "Hi", "--max-tokens", 1)
    with Server(owner, blobs[0]) as server:
        (listed,) = server.ollama.list().models
        assert (listed.details.format, listed.size) == ("gguf", blobs[0].stat().st_size)
    assert owner.json("rm", blobs[0])["bytes"] > 0
    rows = owner("list").stdout
    assert str(blobs[1]) in rows and str(blobs[0]) not in rows


def test_listing_converts_nothing_and_leaves_out_what_cannot_run(
    minnow, env, hub, vision_bundle, image_bundle, tmp_path
):
    files = files_of(vision_bundle.with_name("model-checkpoint"))
    hub.publish("acme/eyes", files)
    hub.publish("acme/odd", files | {"config.json": b'{"model_type": "odd"}'})
    hub.publish("acme/broken", files | {"tokenizer.json": b"{"})
    hub.publish("acme/painter", files_of(image_bundle))
    for name in ["eyes", "odd", "broken", "painter", "encoder"]:
        minnow("pull", f"acme/{name}", env=env)
    with Server(minnow, "--context", 300, env=env) as server:
        models = offered(server)
        assert list(models) == ["acme/broken", ENCODER, "acme/eyes", "acme/painter"]
        eyes = {"kind": "chat", "loaded": False, "vision": True, "thinking": True}
        assert models["acme/eyes"] == eyes
        assert server.get("/v1/models/acme/eyes").json["context_length"] == 300
        assert server.ollama.show("eyes").details.format == "safetensors"
        assert "acme/painter:latest" not in [model.model for model in server.ollama.list().models]
        assert {path.name for path in (tmp_path / "home").iterdir()} == {"fetched", "servers"}
        refused = server.post(CHAT, chat_body(model="broken"))
        assert (refused.status, "tokenizer.json" in refused.error) == (500, True)
        assert str(tmp_path) not in refused.error
        server.chat(model="eyes")
        assert offered(server)["acme/eyes"] == eyes | {"loaded": True}
        drawing = {"prompt": "A fish", "size": "32x32", "steps": 1}
        assert server.post("/v1/images/generations", drawing).status == 200


def test_a_pull_reports_progress_and_a_delete_frees_it_all(minnow, server, env, tmp_path):
    first, *middle, last = server.ollama.pull(CHECKPOINT + ":latest", stream=True)
    assert (first.status, last.status) == ("pulling manifest", "success")
    counts = [line for line in middle if line.digest]
    assert [line.completed for line in counts] == sorted(line.completed for line in counts)
    (entry,) = server.ollama.list().models
    assert counts[-1].completed == counts[-1].total == entry.size
    assert server.ollama.generate(entry.model, "Hi", options=GREEDY).done
    assert server.ollama.delete(entry.model).status == "success"
    assert (cached(minnow, env), server.ollama.ps().models) == ([], [])
    left = [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in left) < 1000
    with pytest.raises(ollama.ResponseError) as refusal:
        server.ollama.delete(entry.model)
    assert refusal.value.status_code == 404


def test_a_pull_takes_a_new_commit_and_a_delete_spares_other_revisions(
    minnow, server, env, hub, vision_bundle, text_bundle
):
    hub.publish(BUNDLE, files_of(text_bundle) | {"README.md": b"Old"}, "v1")
    for name in [BUNDLE, BUNDLE + "@v1"]:
        assert server.ollama.pull(name).status == "success"
    server.chat(model=BUNDLE)
    hub.publish(BUNDLE, files_of(vision_bundle))
    server.ollama.pull("bundle")
    assert server.ollama.show(BUNDLE).details.family.startswith("qwen3_5")
    server.ollama.delete(BUNDLE)
    assert BUNDLE not in cached(minnow, env)
    assert server.chat(model=BUNDLE + "@v1")["model"] == BUNDLE + "@v1"


def test_gguf_files_are_offered_and_no_delete_takes_another(
    minnow, server, env, hub, text_bundle, tmp_path
):
    checkpoint = text_bundle.with_name("model-checkpoint")
    model = from_checkpoint(checkpoint)
    quants = {"m-F32.gguf": model.save(tmp_path / "known.gguf").read_bytes()}
    model.architecture = "mamba"
    quants["m-Q8_0.gguf"] = model.save(tmp_path / "unknown.gguf").read_bytes()
    hub.publish("acme/both", files_of(checkpoint) | quants)
    for name in ["acme/both", "acme/both:F32", "acme/both:Q8_0"]:
        minnow("pull", name, env=env)
    assert list(offered(server)) == ["acme/both", "acme/both:F32"]
    assert server.ollama.generate("acme/both:F32", "Hi", options=GREEDY).done
    with pytest.raises(ollama.ResponseError, match="delete that first"):
        server.ollama.delete("acme/both:latest")
    server.ollama.delete("acme/both:F32")
    assert cached(minnow, env) == ["acme/both", "acme/both:Q8_0"]


def test_a_name_with_no_quant_neither_pulls_nor_removes_a_gguf_file(
    minnow, server, env, hub, text_bundle, tmp_path
):
    checkpoint = text_bundle.with_name("model-checkpoint")
    gguf = from_checkpoint(checkpoint).save(tmp_path / "m.gguf").read_bytes()
    hub.publish("acme/both", files_of(checkpoint) | {"m-F32.gguf": gguf})
    server.ollama.pull("acme/both:F32")
    server.ollama.pull("acme/both")
    assert cached(minnow, env) == ["acme/both", "acme/both:F32"]
    refusal = minnow("rm", "acme/both@main", env=env, expect=None)
    assert refusal.returncode != 0
    assert "acme/both:F32@main" in refusal.stderr
    assert cached(minnow, env) == ["acme/both", "acme/both:F32"]
    for name in ["acme/both:F32@main", "acme/both@main"]:
        minnow("rm", name, env=env)
    assert cached(minnow, env) == []


def test_a_model_from_modelscope_is_pulled_run_and_deleted(minnow, env, text_bundle):
    scope = MockModelScope()
    scope.publish(BUNDLE, files_of(text_bundle), "master")
    try:
        with Server(minnow, env=env | {"MODELSCOPE_ENDPOINT": scope.url}) as server:
            for name in [f"modelscope:{BUNDLE}", BUNDLE]:
                server.ollama.pull(name)
            name = f"modelscope:{BUNDLE}:latest"
            assert name in [model.model for model in server.ollama.list().models]
            assert server.ollama.generate(name, "Hi", options=GREEDY).done
            server.ollama.delete(name)
            assert list(offered(server)) == [BUNDLE]
    finally:
        scope.close()


def test_a_model_whose_checkpoint_went_is_described_and_run(minnow, server, env):
    minnow("pull", CHECKPOINT, "--checkpoint", "drop", env=env)
    assert server.ollama.show(CHECKPOINT).modelinfo["general.parameter_count"] > 0
    assert server.ollama.generate(CHECKPOINT, "Hi", options=GREEDY).done
    server.ollama.delete(CHECKPOINT)
    assert cached(minnow, env) == []


def test_a_named_model_is_not_deleted_by_another_name(minnow, env):
    minnow("pull", BUNDLE, env=env)
    with Server(minnow, "bundle", env=env) as server:
        server.ollama.pull(BUNDLE)
        assert server.request("DELETE", DELETE, {"model": BUNDLE}).status == 400
    assert cached(minnow, env) == [BUNDLE]


def test_a_client_that_leaves_stops_the_pull_and_the_next_resumes(server, hub, text_bundle):
    weights = "llm.mnn.weight"
    hub.faults[weights].append("stall")
    connection = server.start("POST", PULL, {"model": BUNDLE})
    response = connection.getresponse()
    assert hub.stalled.wait(60)
    while json.loads(response.readline()).get("completed", 0) < hub.sent[weights]:
        pass
    response.close()
    connection.close()
    wait_until(lambda: "499 /api/pull" in server.log)
    assert offered(server) == {}
    assert server.post(PULL, {"model": BUNDLE}).lines[-1] == {"status": "success", "model": BUNDLE}
    assert hub.sent[weights] < 1.2 * (text_bundle / weights).stat().st_size


def test_a_pull_that_fails_says_why_and_fetches_no_useless_weights(server, hub, text_bundle):
    files = files_of(text_bundle.with_name("model-checkpoint"))
    hub.publish("acme/odd", files | {"config.json": b'{"model_type": "odd"}'})
    with pytest.raises(ollama.ResponseError, match="odd"):
        list(server.ollama.pull("acme/odd", stream=True))
    assert hub.sent["model.safetensors"] == 0
    assert server.post(PULL, {"model": "acme/absent", "stream": False}).status == 404
    assert "owner/name" in server.post(PULL, {"model": "llama3.2:1b"}).json["error"]


def test_no_name_is_taken_for_a_path(minnow, env, hub, vision_bundle, tmp_path, monkeypatch):
    local = shutil.copytree(vision_bundle, tmp_path / "work" / BUNDLE)
    monkeypatch.chdir(tmp_path / "work")
    with Server(minnow, env=env) as server:
        for name in [str(local), f"./{BUNDLE}", f"../work/{BUNDLE}", str(local / "config.json")]:
            assert server.post(PULL, {"model": name}).status == 400
            assert server.request("DELETE", DELETE, {"model": name}).status == 404
            for route in ["/api/show", "/api/generate"]:
                assert server.post(route, {"model": name}).status == 404
            assert server.post(CHAT, chat_body(model=name)).status == 404
        assert hub.requests == []
        server.ollama.pull(BUNDLE)
        server.ollama.generate(BUNDLE)
        assert server.ollama.ps().models[0].details.family == "llama"
        server.ollama.delete(BUNDLE)
    assert files_of(local) == files_of(vision_bundle)


def manage(server, headers):
    """The statuses of a pull and a delete, and what a page is told beforehand."""
    body = {"model": BUNDLE, "stream": False}
    statuses = [
        server.post(PULL, body, headers).status,
        server.request("DELETE", DELETE, body, headers).status,
    ]
    return (*statuses, server.get("/v1/models", headers).json.get("minnow", {}).get("can_pull"))


def test_without_a_key_only_local_clients_pull_and_delete(minnow, env, hub):
    with Server(minnow, "--allow-origin", "*", "--allow-host", "*", env=env) as server:
        for headers in [
            {"Origin": "https://app.example"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Host": "rebound.example", "Origin": "http://rebound.example"},
            {"X-Forwarded-For": "192.0.2.1"},
        ]:
            assert manage(server, headers) == (403, 403, False), headers
        assert hub.requests == []
        own_page = {"Origin": server.url, "Sec-Fetch-Site": "same-origin"}
        assert manage(server, own_page) == manage(server, {}) == (200, 200, True)


def test_a_client_beyond_loopback_cannot_pass_for_a_local_one(minnow, env):
    listed = subprocess.run(["hostname", "-I"], capture_output=True, text=True, check=False)
    if not listed.stdout.split():
        pytest.skip("this machine has no address of its own but loopback")
    address = listed.stdout.split()[0]
    with Server(minnow, "--host", address, "--no-api-key", env=env) as server:
        connection = http.client.HTTPConnection(address, server.port)
        connection.request("POST", PULL, json.dumps({"model": BUNDLE}), {"Host": "localhost"})
        assert connection.getresponse().status == 403
        connection.close()


def test_a_key_admits_others_but_no_foreign_page_and_read_only_nobody(minnow, env):
    key = {"Authorization": "Bearer k"}
    with Server(minnow, "--api-key", "k", "--allow-origin", "*", env=env) as server:
        assert manage(server, {}) == (401, 401, None)
        assert manage(server, key | {"X-Forwarded-For": "192.0.2.1"}) == (200, 200, True)
        assert manage(server, key | {"Origin": "https://app.example"}) == (403, 403, False)
    with Server(minnow, "--api-key", "k", "--read-only", env=env) as server:
        assert manage(server, key) == (403, 403, False)


def test_a_server_of_named_models_adds_only_what_is_pulled_through_it(minnow, env, text_bundle):
    minnow("pull", ENCODER, env=env)
    with Server(minnow, text_bundle, env=env) as server:
        for name in [BUNDLE, "model"]:
            assert server.ollama.pull(name).status == "success"
        assert list(offered(server)) == ["model", BUNDLE]
        assert server.chat(model="gpt-4o")["model"] == "model"
        assert server.request("DELETE", DELETE, {"model": "model"}).status == 400
        assert server.request("DELETE", DELETE, {"model": ENCODER}).status == 404


def test_ps_asks_the_users_running_servers(minnow, env, text_bundle, tmp_path):
    assert "No server" in minnow("ps", env=env).stderr
    with Server(minnow, text_bundle, "--api-key", "k", env=env) as server:
        assert "API key" in minnow("ps", env=env, expect=1).stderr
        heading, row = minnow("ps", env=env | {"MINNOW_API_KEY": "k"}).stdout.splitlines()
        assert heading.split()[0] == "NAME"
        assert (row.split()[0], row.split()[-2:]) == ("model", ["never", server.url])
        (model,) = minnow.json("ps", "--url", server.url, "--api-key", "k")["models"]
        assert model["name"] == "model:latest"
        server.process.kill()
        server.process.wait()
    assert minnow.json("ps", env=env) == {"servers": [], "models": []}
    assert list((tmp_path / "home" / "servers").iterdir()) == []
    assert "not a URL" in minnow("ps", "--url", "https://127.0.0.1", expect=1).stderr
