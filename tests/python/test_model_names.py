"""Finding a model: `search`, short names, addresses, ModelScope, and `show` before a download."""

import json
from pathlib import Path

import pytest
from conversion import files_of
from mock_hub import MockHub
from mock_modelscope import MockModelScope

GREEDY = ["Hi", "--temperature", 0, "--max-tokens", 6, "--ignore-eos", "--threads", 1]
LISTED = "taobao-mnn/Qwen3-1.7B-MNN"


@pytest.fixture
def checkpoint(text_bundle):
    return files_of(Path(f"{text_bundle}-checkpoint"))


@pytest.fixture
def hub(text_bundle, checkpoint):
    hub = MockHub()
    for name in ["owner/Bundle", "other/bundle", LISTED]:
        hub.publish(name, files_of(text_bundle))
    hub.publish("owner/Bundle", files_of(text_bundle) | {"README.md": b"2"}, "refs/pr/2")
    hub.publish("owner/checkpoint", checkpoint)
    yield hub
    hub.close()


@pytest.fixture
def scope(text_bundle):
    scope = MockModelScope()
    for name in ["owner/Bundle", "MNN/Qwen3-1.7B-MNN"]:
        scope.publish(name, files_of(text_bundle), "master")
    yield scope
    scope.close()


@pytest.fixture
def env(hub, scope, tmp_path):
    return hub.environment(tmp_path) | {"MODELSCOPE_ENDPOINT": scope.url, "TMPDIR": str(tmp_path)}


@pytest.fixture(scope="module")
def expected(minnow, text_bundle):
    return minnow.json("run", text_bundle, *GREEDY)["ids"]


def names(minnow, env):
    return [model["name"] for model in minnow.json("list", env=env)["models"]]


def test_search_needs_no_network_and_knows_what_is_here(minnow, hub, env):
    everything = minnow.json("search", env=env)["models"]
    assert {"chat", "embedding", "reranker", "image"} == {model["kind"] for model in everything}
    assert all(m["disk_bytes"] >= m["bytes"] > 0 and m["about"] for m in everything)
    assert all(m["fits"] == (m["shortfall"] is None) for m in everything)
    found = minnow("search", "CODE", "7b", env=env).stdout.splitlines()
    assert [line.split()[0] for line in found] == [
        "MODEL",
        "taobao-mnn/Qwen2.5-Coder-7B-Instruct-MNN",
    ]
    for word, name in [("llama3.2:3b", "Llama-3.2-3B"), ("qwen3:4b", "Qwen3-4B")]:
        assert name in minnow("search", word, env=env).stdout
    assert "No listed model" in minnow("search", "zzz", env=env).stderr
    assert hub.requests == []

    minnow("pull", LISTED, env=env)
    assert [m["name"] for m in minnow.json("search", env=env)["models"] if m["downloaded"]] == [
        LISTED
    ]


def test_search_says_what_does_not_fit_the_memory(minnow):
    limited = type(minnow)("bash", minnow.home)
    done = limited.json("-c", 'ulimit -v 3000000; "$0" search "$@"', minnow.binary, "qwen3")
    shortfalls = {model["name"]: model["shortfall"] for model in done["models"]}
    assert "of memory" in shortfalls["taobao-mnn/Qwen3-8B-MNN"]
    assert "of memory" not in (shortfalls["taobao-mnn/Qwen3-0.6B-MNN"] or "")


def test_a_name_needs_no_owner_if_one_model_has_it(minnow, hub, env, expected):
    assert "minnow search" in minnow("run", "bundle", "Hi", env=env, expect=1).stderr
    assert f"did you mean {LISTED}" in minnow("run", "qwen3:1.7b", "Hi", env=env, expect=1).stderr
    assert hub.requests == []
    assert minnow.json("run", "qwen3-1.7b-mnn", *GREEDY, env=env)["ids"] == expected

    minnow("pull", "owner/Bundle", env=env)
    assert minnow.json("run", "bundle", *GREEDY, "--offline", env=env)["ids"] == expected
    minnow("pull", "other/bundle", env=env)
    for words in (["run", "bundle", "Hi"], ["rm", "bundle"]):
        assert "other/bundle or owner/Bundle" in minnow(*words, env=env, expect=1).stderr
    assert minnow.json("rm", "Qwen3-1.7B-MNN", env=env)["name"] == LISTED
    assert names(minnow, env) == ["other/bundle", "owner/Bundle"]


def test_a_path_wins_over_a_short_name(minnow, env, tmp_path, monkeypatch):
    minnow("pull", "owner/Bundle", env=env)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Bundle").mkdir()
    minnow("run", "Bundle", "Hi", env=env, expect=1)
    assert "never deletes" in minnow("rm", "Bundle", env=env, expect=1).stderr
    assert names(minnow, env) == ["owner/Bundle"]


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("https://huggingface.co/owner/Bundle", "owner/Bundle"),
        ("https://huggingface.co/owner/Bundle/tree/main?library=x#top", "owner/Bundle"),
        ("https://huggingface.co/owner/Bundle/blob/main/config.json", "owner/Bundle"),
        ("https://huggingface.co/owner/Bundle/tree/refs%2Fpr%2F2", "owner/Bundle@refs/pr/2"),
        (" HTTPS://www.HuggingFace.co/owner/Bundle.git\n", "owner/Bundle"),
        ("hf.co/owner/Bundle/", "owner/Bundle"),
        ("hf://owner/Bundle", "owner/Bundle"),
        ("{mirror}/owner/Bundle", "owner/Bundle"),
        ("https://modelscope.cn/models/owner/Bundle/files", "modelscope:owner/Bundle"),
        ("modelscope.cn/models/owner/Bundle/resolve/master/llm.mnn", "modelscope:owner/Bundle"),
        ("modelscope:qwen3-1.7b-mnn", "modelscope:MNN/Qwen3-1.7B-MNN"),
    ],
)
def test_an_address_only_names_the_model(minnow, hub, env, expected, address, name):
    assert minnow.json("run", address.format(mirror=hub.url), *GREEDY, env=env)["ids"] == expected
    assert names(minnow, env) == [name]


def test_other_addresses_are_refused_unasked(minnow, hub, env):
    for address, words in [
        (f"{hub.store_url}/owner/Bundle", "fetches only from"),
        (f"{hub.url}/datasets/owner/Bundle", "not the address of a model"),
        (f"{hub.url}/owner/Bundle/tree/main/int8", "the folder int8"),
    ]:
        assert words in minnow("pull", address, env=env, expect=1).stderr
    assert hub.requests == []


def test_modelscope_is_a_source_of_its_own_and_gets_no_token(minnow, hub, scope, env, expected):
    name = "modelscope:owner/Bundle"
    env |= {"HF_TOKEN": "hf_secret"}
    scope.faults["llm.mnn.weight"] = ["drop", "damage"]
    assert minnow.json("run", name, *GREEDY, env=env)["ids"] == expected
    assert any(headers["Range"] for _, _, headers in scope.requests)
    assert "not found" in minnow("show", "modelscope:owner/absent", env=env, expect=1).stderr
    assert not any("hf_secret" in f"{path}{headers}" for _, path, headers in scope.requests)
    assert hub.requests == []
    assert minnow.json("run", "bundle", *GREEDY, "--offline", env=env)["ids"] == expected

    minnow("pull", "owner/Bundle", env=env)
    assert hub.requests[0][2]["Authorization"] == "Bearer hf_secret"
    assert names(minnow, env) == [name, "owner/Bundle"]
    minnow("rm", name, env=env)
    assert names(minnow, env) == ["owner/Bundle"]
    assert f"minnow pull {name}" in minnow("run", name, "Hi", "--offline", env=env, expect=1).stderr


def test_nor_does_it_get_the_token_as_a_mirror(minnow, scope, env):
    env |= {"HF_TOKEN": "hf_secret", "HF_ENDPOINT": scope.url}
    minnow("pull", "owner/Bundle", env=env, expect=1)
    assert [headers["Authorization"] for _, _, headers in scope.requests] == [None]


def test_a_pull_from_modelscope_takes_only_what_changed(minnow, scope, env, text_bundle):
    minnow("pull", "modelscope:owner/Bundle", env=env)
    scope.publish("owner/Bundle", files_of(text_bundle) | {"config.json": b"{}"}, "master")
    scope.sent.clear()
    folder = Path(minnow.json("pull", "modelscope:owner/Bundle", env=env)["path"])
    assert scope.sent == {"config.json": 2}
    assert (folder / "config.json").read_bytes() == b"{}"


@pytest.mark.parametrize("fault", [{"Path": "../llm.mnn"}, {"Sha256": "../x"}, {"Size": "1"}])
def test_a_bad_listing_from_modelscope_is_refused(minnow, scope, env, fault):
    scope.edit_listing = lambda entries: [entries[0] | fault, *entries[1:]]
    assert "the hub lists" in minnow("pull", "modelscope:owner/Bundle", env=env, expect=1).stderr
    assert not scope.sent


def test_show_fetches_no_weights_and_keeps_nothing(minnow, hub, env, checkpoint, tmp_path):
    shown = minnow.json("show", "owner/checkpoint", env=env)
    config = json.loads(checkpoint["config.json"])
    assert shown["files"] == {name: len(data) for name, data in checkpoint.items()}
    assert shown["download_bytes"] == sum(shown["files"].values()) < shown["disk_bytes"]
    assert shown["architecture"]["layers"] == config["num_hidden_layers"]
    assert (shown["downloaded"], shown["fits"], shown["refusal"]) == (False, True, None)
    assert "It is not downloaded" in minnow("show", "modelscope:owner/Bundle", env=env).stdout
    assert set(hub.sent) == {"config.json"}
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_errors_have_the_name_as_it_was_typed(minnow, hub, env, checkpoint, tmp_path):
    config = json.loads(checkpoint["config.json"])
    for name, keys in [("mamba", {"model_type": "mamba"}), ("wide", {"hidden_size": 4096})]:
        hub.publish(
            f"owner/{name}", checkpoint | {"config.json": json.dumps(config | keys).encode()}
        )
    refusal = minnow.json("show", "owner/mamba", env=env)["refusal"]
    assert refusal.startswith("owner/mamba/config.json")
    for typed in ["owner/mamba", "hf.co/owner/wide", "WIDE"]:
        error = minnow("run", typed, "Hi", "--quiet", env=env, expect=1).stderr
        assert error.startswith(f"error: {typed}")
        assert str(tmp_path) not in error
