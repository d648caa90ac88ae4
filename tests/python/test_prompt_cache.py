"""`--prompt-cache`: states that outlast the process."""

import json
import os
import resource
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from serving import CHAT, Server, chat_body
from sliding_models import tiny_sliding_bundle
from tiny_models import patch_keys, tiny_bundle

# The tiny tokenizer gives about a token for each letter.
DOCUMENT = " ".join(str(number * 7919 % 1000) for number in range(150))
GREEDY = ["--temperature", 0, "--max-tokens", 6, "--ignore-eos", "--threads", 1]


@pytest.fixture(scope="module", params=["cuttable", "recurrent", "sliding"])
def bundle(request, bin_dir, text_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param) / "model"
    if request.param == "recurrent":
        return tiny_bundle(bin_dir, folder, family="qwen3_5", head=True)
    return tiny_sliding_bundle(bin_dir, folder, 40) if request.param == "sliding" else text_bundle


class Runs:
    """Each run is a process of its own."""

    def __init__(self, minnow, folder):
        self.minnow = minnow
        self.cache = folder / "cache"
        self.logits = folder / "logits.npy"

    def _run(self, *words, **options):
        done = self.minnow("run", *words, *GREEDY, "--logits", self.logits, "--json", **options)
        return json.loads(done.stdout), np.load(self.logits), done.stderr

    def unread(self, *words, limit=(), **options):
        """How many tokens it had to read with the cache, which must change no bit of the logits."""
        _, expected, _ = self._run(*words, **options)
        reply, logits, self.warnings = self._run(
            *words, "--prompt-cache", self.cache, *limit, **options
        )
        np.testing.assert_array_equal(logits, expected)
        self.cached = reply["stats"]["cached_tokens"]
        return len(reply["prompt_ids"]) - self.cached

    def hits(self, *words, **options):
        self.unread(*words, **options)
        return self.cached > 0

    def files(self):
        return sorted((self.cache / "minnow-states").iterdir())


@pytest.fixture
def runs(minnow, tmp_path):
    return Runs(minnow, tmp_path)


def test_a_document_is_read_once(runs, bundle):
    assert not runs.hits(bundle, DOCUMENT + " Who?")
    assert runs.unread(bundle, DOCUMENT + " Who?") < 16
    assert runs.unread(bundle, DOCUMENT + " Where, and why?", "--chunk", 7) < 80
    assert runs.unread(bundle, DOCUMENT + " Who?") < 16
    assert runs.warnings == ""


def test_a_system_prompt_is_read_once(runs, bundle):
    runs.unread(bundle, "A" * 400, "--system", DOCUMENT)
    assert runs.unread(bundle, "Hello", "--system", DOCUMENT) < 30


@pytest.mark.parametrize("draft", ["mtp", "lookup", "model"])
def test_drafters_go_on_from_a_stored_state(runs, bin_dir, tmp_path, draft):
    bundle = tiny_bundle(bin_dir, tmp_path / "model", family="qwen3_5", head=True)
    runs.unread(bundle, DOCUMENT, "--draft", "off")
    flags = ["--draft", bundle if draft == "model" else draft, "--draft-depth", 2]
    assert runs.unread(bundle, DOCUMENT, *flags) < 16
    assert runs.warnings == ""


def test_pictures_are_told_apart(runs, vision_bundle, tmp_path):
    for name, shade in ("red", 200), ("dark", 20):
        Image.new("RGB", (64, 64), (shade, 0, 0)).save(tmp_path / f"{name}.png")
    assert not runs.hits(vision_bundle, DOCUMENT, "--image", tmp_path / "red.png")
    assert not runs.hits(vision_bundle, DOCUMENT, "--image", tmp_path / "dark.png")
    assert runs.unread(vision_bundle, DOCUMENT, "--image", tmp_path / "red.png") < 16


def test_whatever_changes_a_state_changes_its_key(runs, text_bundle):
    runs.unread(text_bundle, DOCUMENT)
    for flags in (
        ["--kv", "int8"],
        ["--precision", "high"],
        ["--rope-scaling", "llama3:8"],
        ["--no-fusion"],
    ):
        assert not runs.hits(text_bundle, DOCUMENT, *flags), flags
    assert not runs.hits(text_bundle, DOCUMENT, env={"MINNOW_ISA": "portable"})
    assert runs.hits(text_bundle, DOCUMENT, "--context", 1000)


def test_a_model_is_known_by_its_contents(runs, bin_dir, tmp_path):
    # It is so large that its digest is remembered, and that samples of it would miss an edit.
    original = tiny_bundle(bin_dir, tmp_path / "model", inner=8192, bits=16)
    runs.unread(original, DOCUMENT[:60])
    copy = shutil.copytree(original, tmp_path / "copy")
    assert runs.hits(copy, DOCUMENT[:60])
    weights = bytearray((copy / "llm.mnn.weight").read_bytes())
    assert len(weights) > 5 << 20
    weights[len(weights) // 64 * 9 // 2 * 2 - 4] ^= 1
    (copy / "llm.mnn.weight").write_bytes(weights)
    assert not runs.hits(copy, DOCUMENT[:60])


def test_a_changed_window_is_another_model(runs, bin_dir, tmp_path):
    bundle = tiny_sliding_bundle(bin_dir, tmp_path / "model", 40)
    runs.unread(bundle, DOCUMENT)
    patch_keys(bundle / "llm_config.json", sliding_window=41)
    assert not runs.hits(bundle, DOCUMENT)


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]


def test_damage_is_noticed_and_mended(runs, bundle):
    runs.unread(bundle, DOCUMENT)
    for spoil in (
        lambda data: flip(data, len(data) - 9),
        lambda data: flip(data, 15),
        lambda data: flip(data, 40),
        lambda data: data[: len(data) // 2],
        lambda _: runs.files()[0].read_bytes()[:-1],
    ):
        for file in runs.files():
            file.write_bytes(spoil(file.read_bytes()))
        assert not runs.hits(bundle, DOCUMENT)
    assert runs.unread(bundle, DOCUMENT) < 16


def test_a_lost_page_leaves_the_rows_before_it(runs, text_bundle):
    runs.unread(text_bundle, DOCUMENT)
    pages = sorted(runs.files(), key=lambda file: -file.stat().st_mtime_ns)
    pages[3].write_bytes(pages[4].read_bytes())
    runs.unread(text_bundle, DOCUMENT)
    assert runs.cached == 3 * 64
    assert runs.unread(text_bundle, DOCUMENT) == 1


def test_it_is_private_and_keeps_to_its_size(runs, text_bundle):
    # Each of these states takes 0.6 of the limit.
    flags, limit = ["--kv", "f32"], ["--prompt-cache-mb", 1]
    runs.unread(text_bundle, "A" + DOCUMENT, *flags, limit=limit)
    assert {stat.S_IMODE(file.stat().st_mode) for file in runs.files()} == {0o600}
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in runs.files()[0].parents[:2]} == {
        0o700
    }
    others = [
        runs.cache / "notes.page",
        runs.cache / "minnow-states" / f"{'x' * 32}-{'0' * 32}.page",
    ]
    for file in others:
        file.write_bytes(bytes(2 << 20))
        os.utime(file, (0, 0))
    runs.unread(text_bundle, "B" + DOCUMENT, *flags, limit=limit)
    assert sum(file.stat().st_size for file in runs.files() if file not in others) <= 1 << 20
    assert runs.unread(text_bundle, "B" + DOCUMENT, *flags, limit=limit) == 1
    assert runs.unread(text_bundle, "A" + DOCUMENT, *flags, limit=limit) > 64
    assert runs.cached >= 64  # The older state lost its end, not its start.
    runs.unread(text_bundle, DOCUMENT * 2, *flags, limit=limit)
    assert "over the cache's size of 1 MB" in runs.warnings
    assert all(file.exists() for file in others)


def test_a_full_disk_costs_only_a_warning(runs, minnow, text_bundle):
    expected = minnow.json("run", text_bundle, DOCUMENT, *GREEDY)["ids"]
    done = subprocess.run(
        [
            minnow.binary,
            "run",
            text_bundle,
            DOCUMENT,
            *map(str, GREEDY),
            "--json",
            "--prompt-cache",
            runs.cache,
        ],
        env=minnow.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert json.loads(done.stdout)["ids"] == expected
    assert done.stderr.count("not kept whole") == 1
    assert runs.files() == []


@pytest.mark.parametrize("named_files", [0, 1])
def test_a_kill_leaves_nothing_wrong(runs, minnow, bin_dir, text_bundle, named_files):
    runs.unread(text_bundle, DOCUMENT)
    whole = [file.name for file in runs.files()]
    env = {"LD_PRELOAD": str(bin_dir / "libkill_switch.so"), "KILL_NAMED_FILES": str(named_files)}
    for moment in 3, 12, 25:
        shutil.rmtree(runs.cache)
        words = ["run", text_bundle, DOCUMENT, *GREEDY, "--prompt-cache", runs.cache]
        minnow(*words, env=env | {"KILL_AT": str(moment)}, expect=-9)
        assert runs.unread(text_bundle, DOCUMENT) > 1
        assert [file.name for file in runs.files()] == whole


def test_processes_share_a_folder_that_is_too_small(runs, minnow, text_bundle):
    def reply(number, *flags):
        words = [
            "run",
            text_bundle,
            f"{number % 2} {DOCUMENT}",
            *GREEDY,
            "--kv",
            "f32",
            "--logprobs",
            2,
        ]
        return minnow.json(*words, *flags)["logprobs"]

    flags = ["--prompt-cache", runs.cache, "--prompt-cache-mb", 1]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda number: reply(number, *flags), range(8)))
    assert replies == [reply(0), reply(1)] * 4
    assert sum(file.stat().st_size for file in runs.files()) <= 1 << 20


def test_each_key_and_salt_has_states_of_its_own(runs, minnow, text_bundle):
    def cached(keys, key, **fields):
        flags = [word for each in keys for word in ("--api-key", each)]
        with Server(minnow, text_bundle, "--prompt-cache", runs.cache, *flags) as server:
            answer = server.post(CHAT, chat_body(DOCUMENT, **fields), {"x-api-key": key}).json
        return answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert cached(["ann", "bob"], "ann") == 0
    assert cached(["bob", "ann"], "bob") == 0
    assert cached(["bob", "ann"], "ann", cache_salt="other") == 0
    assert cached(["cat", "ann"], "ann") > 500


def test_an_unusable_folder_is_refused(runs, minnow, text_bundle, tmp_path):
    def refusal(*flags, expect=1):
        return minnow("run", text_bundle, "Hi", *flags, expect=expect).stderr

    assert "cannot create the folder" in refusal("--prompt-cache", text_bundle / "config.json")
    (tmp_path / "minnow-states").symlink_to(tmp_path)
    assert "would not be private" in refusal("--prompt-cache", tmp_path)
    assert "needs the name of a folder" in refusal("--prompt-cache-mb", 5, expect=2)
