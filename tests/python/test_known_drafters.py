"""`--draft auto` fetches a model's known drafter and uses it, and does without one that fails."""

import json
import os
import shutil

import pytest
from mock_hub import MockHub
from serving import CHAT, Server, chat_body
from tiny_models import tiny_bundle

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = ["Hi", "--temperature", 1, "--seed", 1, "--max-tokens", 40, "--ignore-eos", "--threads", 1]


def files_of(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


@pytest.fixture
def hub(text_bundle):
    hub = MockHub()
    hub.publish(MODEL, files_of(text_bundle))
    hub.publish(SMALL, files_of(text_bundle))
    yield hub
    hub.close()


@pytest.fixture
def env(hub, tmp_path):
    return hub.environment(tmp_path)


@pytest.fixture(scope="module")
def plain(minnow, text_bundle):
    return minnow.json("run", text_bundle, *PROMPT, "--draft", "off")["ids"]


def run(minnow, env, *flags, model=MODEL):
    """The reply's ids, and the warnings."""
    done = minnow("run", model, *PROMPT, *flags, "--quiet", "--json", env=env)
    return json.loads(done.stdout)["ids"], done.stderr


def asked_for(hub, name):
    return [path for _, path, _ in hub.requests if name in path]


def cached(minnow, env):
    return {model["name"]: model for model in minnow.json("list", env=env)["models"]}


def test_it_is_fetched_once_with_a_notice_and_loaded(minnow, hub, env, plain, tmp_path):
    assert minnow.json("show", MODEL, env=env)["drafter"] == {
        "name": SMALL,
        "kind": "model",
        "path": None,
    }
    ids, warnings = run(minnow, env)
    small = cached(minnow, env)[SMALL]
    assert ids == plain
    assert f"downloading {small['download_bytes'] / 1e6:.1f} MB of {SMALL}" in warnings
    assert small["drafts_for"] == [MODEL]
    assert minnow.json("show", MODEL, env=env)["drafter"]["path"] == small["path"]
    assert len(list((tmp_path / "home").rglob("*.packed"))) == 2

    hub.requests.clear()
    assert run(minnow, env) == (plain, "")
    assert hub.requests == []


@pytest.mark.parametrize("flags", [["--draft", kind] for kind in ("off", "none", "lookup")])
def test_another_choice_fetches_nothing(minnow, hub, env, plain, flags):
    assert run(minnow, env, *flags) == (plain, "")
    assert run(minnow, env, "--offline") == (plain, "")
    assert run(minnow, env | {"HF_HUB_OFFLINE": "1"}) == (plain, "")
    assert asked_for(hub, SMALL) == []


def test_pull_brings_it_and_rm_says_what_is_left(minnow, env):
    assert "drafter" not in minnow.json("pull", MODEL, "--draft", "off", env=env)
    assert [*cached(minnow, env)] == [MODEL]
    assert minnow.json("pull", MODEL, env=env)["drafter"] == SMALL
    assert f"drafts for {MODEL}" in minnow("list", env=env).stdout
    assert f"It drafted for {MODEL}" in minnow("rm", SMALL, env=env).stderr
    minnow("pull", MODEL, env=env)
    assert f"`minnow rm {SMALL}`" in minnow("rm", MODEL, env=env).stderr
    assert cached(minnow, env)[SMALL]["drafts_for"] == []


def test_tune_times_its_guess(minnow, env):
    minnow("pull", MODEL, env=env)
    flags = ["--backend", "cpu", "--threads", 1, "--chunk", 64]
    rows = minnow.json("tune", MODEL, *flags, env=env)["measurements"]
    (cost,) = [row["result"] for row in rows if row["setting"] == "small_model"]
    assert cost > 0


def test_the_server_fetches_it_as_it_starts(minnow, env):
    with Server(minnow, MODEL, env=env) as server:
        assert SMALL in cached(minnow, env)
        assert server.post(CHAT, chat_body()).status == 200


@pytest.mark.parametrize("fault", [(401,), (503,), (429, b"", {"Retry-After": 300})])
def test_a_failed_fetch_is_one_warning_a_day(minnow, hub, env, plain, tmp_path, fault):
    minnow("pull", MODEL, "--draft", "off", env=env)
    hub.faults["revision"] = [fault]
    ids, warnings = run(minnow, env)
    assert ids == plain
    assert warnings.count("\n") == 1 and "going on without the download" in warnings
    assert run(minnow, env) == (plain, "")
    assert len(asked_for(hub, SMALL)) == 1

    (stamp,) = (tmp_path / "home").rglob("*.failed")
    os.utime(stamp, (0, 0))
    assert "downloading" in run(minnow, env)[1]
    assert not stamp.exists()


def test_a_damaged_one_is_declined(minnow, hub, env, plain, text_bundle):
    hub.publish(SMALL, files_of(text_bundle) | {"llm.mnn": b"damaged" * 100})
    ids, warnings = run(minnow, env)
    assert ids == plain
    assert f"decoding without the drafter {SMALL}" in warnings


def test_one_that_leaves_no_room_for_the_context_is_declined(minnow, bin_dir, hub, env, tmp_path):
    # Each token takes 32 KB, and the context 512 GB.
    wide = tiny_bundle(bin_dir, tmp_path / "m", heads=8, kv_heads=8, head_size=256, fast=True)
    hub.publish(MODEL, files_of(wide))
    warnings = run(minnow, env, "--context", 1 << 24, "--kv", "f32")[1]
    assert "the two models need" in warnings


def test_a_local_model_of_the_family_uses_it_if_it_can_pay(minnow, bin_dir, hub, env, tmp_path):
    family = {"vocabulary": 49152, "fast": True}
    small = tiny_bundle(bin_dir, tmp_path / "small", width=32, **family)
    large = tiny_bundle(bin_dir, tmp_path / "large", width=224, **family)
    hub.publish(SMALL, files_of(small))
    wanted = run(minnow, env, model=large)
    assert (wanted[1], hub.requests) == ("", [])

    minnow("pull", SMALL, env=env)
    assert minnow.json("show", large, env=env)["drafter"]["name"] == SMALL
    assert minnow.json("show", small, env=env)["drafter"] is None
    assert run(minnow, env, model=large) == wanted
    assert len(list((tmp_path / "home").rglob("*.packed"))) == 2


def test_of_a_published_head_only_the_head_is_fetched(minnow, bin_dir, hub, env, tmp_path):
    model, donor = "taobao-mnn/Qwen3.5-2B-MNN", "darkmaniac7/Qwen3.5-2B-MNN"
    whole = tiny_bundle(bin_dir, tmp_path / "whole", family="qwen3_5", head=True)
    headless = shutil.copytree(whole, tmp_path / "headless", ignore=shutil.ignore_patterns("mtp*"))
    hub.publish(model, files_of(headless))
    hub.publish(donor, files_of(whole))
    ids, warnings = run(minnow, env, model=model)
    assert ids == run(minnow, env, "--draft", "off", model=model)[0]
    assert warnings.count("\n") == 1 and donor in warnings
    assert len(list((tmp_path / "home").rglob("*.packed"))) == 2
    fetched = {path.rsplit("/")[-1] for path in asked_for(hub, f"{donor}/resolve")}
    assert fetched == {path.name for path in whole.glob("mtp*")}

    other = tiny_bundle(bin_dir, tmp_path / "other", family="qwen3_5", head=True, seed=9)
    hub.publish(donor, files_of(other))
    minnow("pull", model, env=env)
    again, warnings = run(minnow, env, model=model)
    assert again == ids
    assert "another model's head" in warnings


def test_fetching_a_newer_head_leaves_its_whole_model_usable(minnow, bin_dir, hub, env, tmp_path):
    model, donor = "taobao-mnn/Qwen3.5-2B-MNN", "darkmaniac7/Qwen3.5-2B-MNN"
    files = files_of(tiny_bundle(bin_dir, tmp_path / "whole", family="qwen3_5", head=True))
    hub.publish(model, {name: data for name, data in files.items() if not name.startswith("mtp")})
    hub.publish(donor, files)
    ids, _ = run(minnow, env, model=donor)
    hub.publish(donor, files | {"README.md": b"Revised."})
    minnow("pull", model, env=env)
    assert run(minnow, env, "--offline", model=donor)[0] == ids
