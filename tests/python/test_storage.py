"""What a first run says that it will store, and how `list` and `rm` count and reach all of it."""

import os
import re
import shutil
from pathlib import Path

import pexpect
import pytest
from conversion import draw_triangle, files_of
from gguf_files import from_checkpoint
from mock_hub import MockHub, blob_name
from test_first_use import Home, convert_as_the_first_release

GREEDY = ["Hi", "--temperature", 0, "--max-tokens", 6, "--ignore-eos", "--threads", 1]
NAME = "owner/checkpoint"


@pytest.fixture
def hub(text_bundle, checkpoint):
    hub = MockHub()
    hub.publish("owner/bundle", files_of(text_bundle))
    hub.publish(NAME, files_of(checkpoint))
    yield hub
    hub.close()


@pytest.fixture
def user(minnow, hub, tmp_path):
    user = type(minnow)(minnow.binary, tmp_path / "home")
    user.env |= hub.environment(tmp_path)
    return user


def on_disk(*folders):
    """As `du` counts, without the few bytes of Minnow's records of what a download is."""
    records = {"trees", "refs", "fetched", "prompt-caches", "CACHEDIR.TAG"}
    paths = [path for folder in folders for path in folder.rglob("*")]
    files = [path.stat() for path in paths if path.is_file() and not records & set(path.parts)]
    return sum({status.st_ino: status.st_size for status in files}.values())


def listed(user):
    stored = user.json("list")
    return {entry["name"]: entry for entry in stored["models"] + stored.get("others", [])}


def weights_in_cache(tmp_path):
    return list((tmp_path / "hf").rglob("*.safetensors"))


def test_the_first_run_says_what_it_will_take(user, hub, tmp_path):
    said = user("run", NAME, *GREEDY).stderr
    assert f"Downloading {hub.sent.total() / 1e6:.1f} MB of {NAME}. Its first run converts" in said
    assert f"Converting {NAME} to 4 bits, once" in said
    stated = float(re.search(r"about ([\d.]+) MB of disk", said)[1])
    assert stated == pytest.approx(on_disk(tmp_path) / 1e6, rel=0.3)
    assert user("run", NAME, *GREEDY).stderr == ""
    assert user("run", "owner/bundle", *GREEDY, "--quiet").stderr == ""


def test_list_counts_everything_and_rm_reaches_it(user, hub, text_bundle, checkpoint, tmp_path):
    states = tmp_path / "states"
    for model in [checkpoint, NAME, checkpoint, "owner/bundle", text_bundle]:
        user("run", model, "Hello " * 20, "--max-tokens", 1, "--prompt-cache", states)
    hub.publish("owner/bundle", files_of(text_bundle) | {"README.md": b"new"})
    user("pull", "owner/bundle")
    for folder in ["gpu", "profiles"]:
        (user.home / folder).mkdir()
        (user.home / folder / "entry").write_text(folder)
    assert user.json("list")["total_bytes"] == on_disk(tmp_path)

    entries = listed(user)
    assert {entry["kind"] for entry in entries.values()} == {
        *["model", "local_model", "prompt_cache", "gpu_kernels", "profiles"]
    }
    assert all(entries[NAME][f"{part}_bytes"] for part in ["download", "converted", "packed"])
    assert entries[str(checkpoint)]["converted_bytes"] and entries[str(text_bundle)]["packed_bytes"]

    (states / "minnow-states" / "mine.txt").touch()
    local = files_of(checkpoint), files_of(text_bundle)
    for name in reversed(entries):
        before = on_disk(tmp_path)
        assert user.json("rm", name)["bytes"] == pytest.approx(before - on_disk(tmp_path), abs=4096)
    assert (listed(user), on_disk(tmp_path)) == ({}, 0)
    assert (files_of(checkpoint), files_of(text_bundle)) == local
    assert (states / "minnow-states" / "mine.txt").exists()


def test_adapters_and_partial_downloads_are_listed(user, hub, image_bundle, tmp_path):
    hub.publish("owner/style", {"style.safetensors": bytes(20_000), "README.md": b""})
    user("image", "x", "--model", image_bundle, "--lora", "owner/style", expect=1)
    hub.faults["llm.mnn.weight"] = ["drop", (404,)]
    user("pull", "owner/bundle", expect=1)
    entries = listed(user)
    assert (entries["owner/style"]["kind"], entries["owner/style"]["bytes"]) == ("adapter", 20_000)
    assert not entries["owner/bundle"]["complete"]
    assert user.json("list")["total_bytes"] == hub.sent.total()
    for name in entries:
        user("rm", name)
    assert on_disk(tmp_path) == 0


def test_each_gguf_file_has_its_own_packed_weights(
    user, hub, checkpoint, tmp_path_factory, tmp_path
):
    folder, model = tmp_path_factory.mktemp("gguf"), from_checkpoint(checkpoint)
    for name in ["m-Q4_0.gguf", "m-Q8_0.gguf"]:
        model.keys["general.name"] = name
        model.save(folder / name)
    hub.publish("owner/m", files_of(folder))
    assert [*user.json("show", "owner/m:q8_0")["files"]] == ["m-Q8_0.gguf"]
    assert not hub.sent
    local = str(folder / "m-Q4_0.gguf")
    for typed in [f"{hub.url}/owner/m/blob/main/m-Q4_0.gguf", "m:Q8_0", local]:
        user("run", typed, *GREEDY)
    assert [*listed(user)] == ["owner/m:Q4_0", "owner/m:Q8_0", local]
    assert all(entry["packed_bytes"] for entry in listed(user).values())
    assert user.json("list")["total_bytes"] == on_disk(tmp_path)
    user("rm", "m:Q4_0")
    user("rm", local)
    assert listed(user)["owner/m:Q8_0"]["bytes"] == on_disk(tmp_path)


def test_orphans_go_but_a_bundle_that_still_runs_stays(user, checkpoint, text_bundle, tmp_path):
    gone = [shutil.copytree(model, tmp_path / model.name) for model in (checkpoint, text_bundle)]
    old = shutil.copytree(checkpoint, tmp_path / "old")
    convert_as_the_first_release(Home(user, user.home), old)
    for model in [*gone, old, "owner/bundle"]:
        user("run", model, *GREEDY)
    for model in [*gone, old]:
        shutil.rmtree(model)
    assert "minnow rm --orphans" in user("list").stderr

    before = on_disk(tmp_path)
    assert user.json("rm", "--orphans")["bytes"] == before - on_disk(tmp_path) > 0
    assert {name: entry["kind"] for name, entry in listed(user).items()} == {
        "owner/bundle": "model",
        str(old): "lone_bundle",
    }
    assert user.json("list")["total_bytes"] == on_disk(tmp_path)
    assert "is gone" in user("run", old, *GREEDY).stderr
    user("rm", old)
    assert [*listed(user)] == ["owner/bundle"]


def test_a_model_outlives_its_checkpoint(user, hub, checkpoint, tmp_path):
    expected = user.json("run", NAME, *GREEDY)["ids"]
    assert f"minnow rm {NAME} --checkpoint" in user("list").stderr
    size = (checkpoint / "model.safetensors").stat().st_size
    before = on_disk(tmp_path / "hf")
    assert user.json("rm", "checkpoint", "--checkpoint")["bytes"] == size
    assert on_disk(tmp_path / "hf") == before - size

    hub.requests.clear()
    assert user.json("run", NAME, *GREEDY)["ids"] == expected
    assert user.json("tokenize", NAME, "Hi") == user.json("tokenize", checkpoint, "Hi")
    assert hub.requests == []
    (entry,) = listed(user).values()
    assert (entry["name"], entry["complete"], entry["checkpoint_dropped"]) == (NAME, True, True)
    assert entry["bytes"] == on_disk(tmp_path)
    user("pull", NAME)
    assert weights_in_cache(tmp_path) == []

    shutil.rmtree(tmp_path / "hf")
    assert user.json("run", "checkpoint", *GREEDY, "--offline")["ids"] == expected
    user("rm", NAME)
    assert on_disk(tmp_path) == 0


def test_its_tower_outlives_it_too(user, hub, vision_bundle, tmp_path):
    source = Path(f"{vision_bundle}-checkpoint")
    hub.publish("owner/sees", files_of(source))
    words = [*GREEDY, "--image", draw_triangle(tmp_path / "triangle.png", 64, 64)]
    user("pull", "owner/sees", "--checkpoint", "drop")
    assert weights_in_cache(tmp_path) == []
    assert user.json("run", "sees", *words)["ids"] == user.json("run", source, *words)["ids"]


def test_what_needs_the_weights_brings_them_back(user, checkpoint, tmp_path):
    user("run", NAME, *GREEDY, "--checkpoint", "drop")
    (tmp_path / "text").write_text("The café opens at nine.\n" * 4)
    words = ["--text", tmp_path / "text"]
    assert "was let go" in user("eval", NAME, *words, "--offline", expect=1).stderr
    assert user.json("eval", NAME, *words) == user.json("eval", checkpoint, *words)
    assert not listed(user)[NAME]["checkpoint_dropped"]
    user("rm", NAME, "--checkpoint")
    assert weights_in_cache(tmp_path) == []


def test_a_damaged_conversion_and_a_new_commit_are_fetched(user, hub, checkpoint):
    expected = user.json("run", NAME, *GREEDY, "--checkpoint", "drop")["ids"]
    os.truncate(next(user.home.rglob("*.tensors")), 100)
    assert not listed(user)[NAME]["complete"]
    assert user.json("run", NAME, *GREEDY, "--checkpoint", "drop")["ids"] == expected

    old = listed(user)[NAME]["commit"]
    new = hub.publish(NAME, files_of(checkpoint) | {"README.md": b"new"})
    user("pull", NAME)
    assert {name: e["commit"] for name, e in listed(user).items()} == {
        NAME: new,
        f"{NAME}@{old}": old,
    }
    user("rm", f"{NAME}@{old}")
    assert [*listed(user)] == [NAME]
    assert user.json("run", NAME, *GREEDY, "--offline")["ids"] == expected


@pytest.mark.parametrize("when", ["before", "since"])
def test_weights_that_another_program_fetched_stay(user, checkpoint, tmp_path, when):
    weights = (checkpoint / "model.safetensors").read_bytes()
    blob = tmp_path / "hf" / "hub" / "models--owner--checkpoint" / "blobs" / blob_name(weights)
    if when == "since":
        user("pull", NAME)
        blob.unlink()
    blob.parent.mkdir(parents=True, exist_ok=True)
    blob.write_bytes(weights)
    assert "another program" in user("run", NAME, *GREEDY, "--checkpoint", "drop").stderr
    assert "another program" in user("rm", NAME, "--checkpoint", expect=1).stderr
    user("rm", "--orphans")
    assert blob.read_bytes() == weights


def test_only_a_checkpoint_can_be_let_go(user, checkpoint):
    assert "warning" not in user("run", "owner/bundle", *GREEDY, "--checkpoint", "drop").stderr
    assert "files are needed" in user("rm", "owner/bundle", "--checkpoint", expect=1).stderr
    user("run", checkpoint, *GREEDY, "--checkpoint", "drop")
    user("rm", checkpoint, "--checkpoint", expect=1)
    assert (checkpoint / "model.safetensors").exists()


@pytest.mark.parametrize(("answer", "stays"), [("y\r", False), ("\r", True), ("\x04", True)])
def test_the_terminal_asks_and_keeps_it_by_default(user, tmp_path, answer, stays):
    words = ["run", NAME, *map(str, GREEDY), "--checkpoint", "ask"]
    assert "stays" in user(*words, stdin="y\n").stderr
    with pexpect.spawn(str(user.binary), words, env=user.env | {"TERM": "xterm"}) as terminal:
        terminal.expect(r"Let the checkpoint go\?[\s\S]*>>> ", timeout=120)
        terminal.send(answer)
        terminal.expect(pexpect.EOF, timeout=120)
        assert terminal.wait() == 0
    assert bool(weights_in_cache(tmp_path)) == stays
