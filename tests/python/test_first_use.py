"""Running a checkpoint: what its first use keeps, and when that is made again."""

import os
import shutil
import struct

import numpy as np
import pytest
from conversion import MODELS, continue_prompt, draw_triangle, edit_json, files_of, run_exactly
from serving import Server
from test_changed_files import answer, copy_over, copy_over_keeping_dates, swap_folders
from tiny_models import tiny_checkpoint


@pytest.fixture
def make(bin_dir, tmp_path):
    return lambda name="source", **settings: tiny_checkpoint(bin_dir, tmp_path / name, **settings)


class Home:
    """Uses checkpoints with a MINNOW_HOME of its own."""

    def __init__(self, minnow, folder):
        self.minnow = type(minnow)(minnow.binary, folder)
        self.folder = folder

    def use(self, source):
        return self.minnow("run", source, "Hi", "--max-tokens", 1, "--threads", 1).stderr

    def setting(self, source, name):
        return self.minnow.json("show", source)["settings"][name]["value"]

    def made(self):
        """Tells each file of tensors from one that was written again."""
        found = (path.stat() for path in self.folder.glob("converted/*/*/*.tensors"))
        return {(status.st_ino, status.st_mtime_ns) for status in found}


@pytest.fixture
def home(minnow, tmp_path):
    return Home(minnow, tmp_path / "home")


@pytest.mark.parametrize("model", ["llama3", "qwen2", "qwen3-yarn"])
def test_it_has_the_weights_of_a_default_conversion(home, make, tmp_path, model):
    source, bundle = make(**MODELS[model] | {"tied": model == "qwen2"}), tmp_path / "bundle"
    home.minnow("convert", source, "--out", bundle)
    assert np.array_equal(*(continue_prompt(home.minnow, path)[1] for path in (source, bundle)))
    assert list(home.folder.rglob("*.mnn")) == []


def test_its_tower_and_its_head_come_along(home, make, tmp_path):
    source, bundle = make(**MODELS["qwen3_5"]), tmp_path / "bundle"
    home.minnow("convert", source, "--out", bundle, "--mtp")
    words = ["What is it?", "--image", draw_triangle(tmp_path / "triangle.png", 224, 320)]
    words += ["--draft", "mtp", "--draft-depth", 2]
    (ours, logits), (theirs, expected) = (
        run_exactly(home.minnow, path, *words, tokens=24) for path in (source, bundle)
    )
    assert np.allclose(logits, expected, atol=1e-4)
    assert ours["stats"]["drafted"] == theirs["stats"]["drafted"] > 0
    assert ours["stats"]["accepted"] == theirs["stats"]["accepted"]


def test_a_tower_that_cannot_be_built_spares_text(home, make, tmp_path):
    source = make(**MODELS["qwen3_5"])
    edit_json(source / "config.json", vision_config={"hidden_size": 32})
    assert "leaving out the vision encoder" in home.use(source)
    picture = draw_triangle(tmp_path / "triangle.png", 224, 320)
    assert "num_heads" in home.minnow("run", source, "Hi", "--image", picture, expect=1).stderr


def test_it_can_draft_for_another_model(minnow, make):
    source = make()
    reply, _ = continue_prompt(minnow, source, "--draft", source, "--draft-depth", 2, tokens=9)
    assert reply["stats"]["accepted"] == reply["stats"]["drafted"] > 0


def test_a_conversion_is_tied_to_content(home, make, tmp_path):
    source = make()
    home.use(source)
    made = home.made()
    weights = source / "model.safetensors"
    weights.chmod(0o400)
    (source / "config.json").touch()
    (source / "eval_results.json").write_text("{}")
    home.use(source)
    backup = shutil.copytree(source, tmp_path / "backup", copy_function=shutil.copyfile)
    home.use(backup)
    shutil.rmtree(source)
    shutil.copytree(backup, source)
    home.use(source)
    assert home.made() == made

    status = weights.stat()
    data = bytearray(weights.read_bytes())
    data[len(data) // 2] ^= 1
    weights.write_bytes(data)
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    home.use(source)
    assert len(home.made() - made) == 1


def test_what_is_kept_of_a_checkpoint_is_the_owners_alone(home, make):
    home.use(make())
    files = [path for path in home.folder.rglob("*") if path.is_file() and path.stat().st_size]
    assert {"converted", "packed"} <= {path.relative_to(home.folder).parts[0] for path in files}
    assert all(path.stat().st_mode & 0o077 == 0 for path in files)


def test_new_sampling_defaults_cost_no_conversion(home, make):
    source = make()
    home.use(source)
    made = home.made()
    edit_json(source / "generation_config.json", do_sample=True, temperature=0.5, top_k=20)
    assert (home.setting(source, "temperature"), home.setting(source, "top_k")) == ("0.5", "20")
    first = home.minnow.json("run", source, "Hi", "--max-tokens", 1, "--temperature", 0)["ids"]
    edit_json(source / "generation_config.json", eos_token_id=first)
    assert home.minnow.json("run", source, "Hi", "--temperature", 0)["finish_reason"] == "stop"
    assert home.made() == made


@pytest.mark.parametrize("name", ["*.tensors", "tokenizer.mtok", "stamp"])
def test_a_file_that_is_cut_short_is_made_again(home, make, name):
    source = make()
    _, expected = continue_prompt(home.minnow, source)
    (path,) = home.folder.glob(f"converted/*/*/{name}")
    os.truncate(path, path.stat().st_size - 3)
    assert np.array_equal(continue_prompt(home.minnow, source)[1], expected)


def test_a_change_that_cannot_be_converted_spares_the_tensors(minnow, home, make):
    source = make()
    home.use(source)
    made = home.made()
    config = (source / "config.json").read_text()
    edit_json(source / "config.json", hidden_act="gelu")
    minnow("show", source, env={"MINNOW_HOME": str(home.folder)}, expect=1)
    (source / "config.json").write_text(config)
    home.use(source)
    assert home.made() == made


@pytest.mark.parametrize("change", [copy_over, copy_over_keeping_dates, swap_folders])
def test_a_server_notices_that_it_is_overwritten(home, make, change):
    source, later = make(), make("later", seed=2)
    with Server(home.minnow, later) as server:
        expected = answer(server)
    with Server(home.minnow, source) as server:
        assert answer(server) != expected
        change(later, source)
        assert answer(server) == expected


def hash_bytes(data, seed=0):
    """Of src/base/hash.cpp, whose values are stored in files."""

    def absorb(state, word):
        product = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        return ((product << 31 | product >> 33) + 0x632BE59BD9B4E019) % 2**64

    def scatter(state):
        for _ in range(2):
            state = (state ^ state >> 32) * 0xD6E8FEB86659FD93 % 2**64
        return state ^ state >> 32

    lanes = [1, 2, 3, 4]
    for words in struct.iter_unpack("4Q", data + bytes(-len(data) % 32)):
        lanes = [absorb(lane, word) for lane, word in zip(lanes, words, strict=True)]
    state = absorb(scatter(seed), len(data))
    for lane in lanes:
        state = absorb(state, scatter(lane))
    return scatter(state)


def convert_as_the_first_release(home, source):
    """Leaves a bundle where, and stamped as, that release's first use of `source` would."""
    place = hash_bytes(f"{source.resolve()}/".encode())
    options = hash_bytes(b"4 64 false false 3\n\n")
    bundle = home.folder / "converted" / f"{place:016x}" / f"q4-{options:016x}"
    home.minnow("convert", source, "--out", bundle, "--fast")
    (bundle / "conversion.json").unlink()
    stamp_as_the_first_release(bundle, source)
    return bundle


def stamp_as_the_first_release(bundle, source):
    identity = 0
    for path in [source / "model.safetensors", *sorted(source.glob("*.json"))]:
        status, own = path.stat(), 0
        times = [*divmod(status.st_mtime_ns, 10**9), *divmod(status.st_ctime_ns, 10**9)]
        for fact in [status.st_ino, status.st_size, *times]:
            own = hash_bytes(struct.pack("Q", fact), own)
        identity = hash_bytes(struct.pack("Q", own), identity)
    binary = ["llm.mnn", "llm.mnn.weight", "tokenizer.mtok"]
    lines = ["version 1", f"source {identity:016x}"]
    lines += [f"{name} {(bundle / name).stat().st_size}" for name in binary]
    (bundle / "source.stamp").write_text("\n".join([*lines, "config.json", "llm_config.json", ""]))


def test_a_bundle_of_the_first_release_is_used_with_its_settings(home, make):
    source = make()
    bundle = convert_as_the_first_release(home, source)
    whole = (bundle / "tokenizer.mtok").read_bytes()
    (bundle / "tokenizer.mtok").write_bytes(b"with fewer tokens")
    stamp_as_the_first_release(bundle, source)
    stamped = (bundle / "source.stamp").stat().st_mtime
    edit_json(bundle / "config.json", topK=7)
    os.utime(bundle / "config.json", (stamped + 1, stamped + 1))
    assert "warning" not in home.use(source)
    (source / "model.safetensors").chmod(0o600)
    assert home.setting(source, "top_k") == "7"
    assert (home.made(), (bundle / "tokenizer.mtok").read_bytes()) == (set(), whole)


def test_such_a_bundle_outlives_its_checkpoint(home, make):
    source = make()
    _, expected = continue_prompt(home.minnow, convert_as_the_first_release(home, source))
    shutil.rmtree(source)
    assert "is gone" in home.use(source)
    assert np.array_equal(continue_prompt(home.minnow, source)[1], expected)


def test_such_a_bundle_is_left_alone_once_its_checkpoint_changes(home, make):
    source = make()
    bundle = convert_as_the_first_release(home, source)
    with Server(home.minnow, source) as server:
        before, files = answer(server), files_of(bundle)
        make(seed=2)
        assert answer(server) != before
    assert str(bundle) in home.use(make(seed=3))
    assert files_of(bundle) == files


def test_such_a_bundle_is_not_passed_over_in_silence(home, make):
    source = make()
    bundle = convert_as_the_first_release(home, source)
    home.use(make("twin"))
    (source / "config.json").touch()
    assert str(bundle) in home.use(source)


def test_one_that_dropped_an_output_matrix_is_not_used(home, make):
    bundle = convert_as_the_first_release(home, make())
    source = make(tied=False, config_patch={"tie_word_embeddings": True})
    stamp_as_the_first_release(bundle, source)
    assert "lm_head.weight" in home.use(source)
    assert len(home.made()) == 1
