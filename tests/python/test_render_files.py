"""What a render leaves behind: no other render's work is lost, and no prompt is given away."""

import base64
import io
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from picture_files import pixels, stored_settings
from serving import PATIENCE_S, Server, wait_until

GUIDED = ["--negative-prompt", "a heron", "--true-cfg-scale", 2]


@pytest.fixture
def words(image_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [
        "image",
        "an otter",
        "--model",
        image_bundle,
        "--size",
        64,
        "--steps",
        2,
        "--threads",
        1,
    ]


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def interrupt(minnow, words):
    """Kills a render after its first step, where it waits for the reader of its preview."""
    before = files()
    os.mkfifo("pipe.png")
    command = [minnow.binary, *map(str, words), "--preview", "pipe.png", "-q"]
    with subprocess.Popen(command, env=minnow.env) as process:
        try:
            wait_until(
                lambda: any(
                    path.name not in before and b'"steps_done":1' in path.read_bytes()
                    for path in Path().glob("*.resume")
                )
            )
        finally:
            process.send_signal(signal.SIGKILL)
    os.unlink("pipe.png")


def test_each_render_takes_the_next_free_name(minnow, words):
    names = [minnow.json(*words, "--seed", seed)["path"] for seed in range(2)]
    assert names == ["qwen_image_mnn.png", "qwen_image_mnn_2.png"]
    before = files()
    for _ in range(2):
        minnow(*words, "--count", 2)
    assert before.items() <= files().items()
    batches = {f"qwen_image_mnn{place}-{index}.png" for place in ["", "_2"] for index in [1, 2]}
    assert files().keys() - before.keys() == batches


def test_renders_at_once_take_a_name_each(minnow, words):
    commands = [[minnow.binary, *map(str, words), "--seed", str(seed), "-q"] for seed in range(6)]
    processes = [subprocess.Popen(command, env=minnow.env) for command in commands]
    assert [process.wait(PATIENCE_S) for process in processes] == [0] * 6
    assert sorted(stored_settings(name)["seed"] for name in os.listdir()) == list("012345")


@pytest.mark.parametrize("out", [[], ["--out", "take 2.png"]], ids=["no name", "one name"])
def test_unfinished_renders_are_kept_and_each_is_found_again(minnow, words, out):
    words += out
    for seed in [1, 2]:
        interrupt(minnow, [*words, "--seed", seed])
    unfinished = files()
    assert [os.stat(name).st_mode & 0o777 for name in unfinished] == [0o600] * 2
    for seed in [3, 1]:
        assert "holds an unfinished render" in minnow(*words, "--seed", seed).stderr
    assert "another render: seed was" in minnow(*words, "--resume", expect=1).stderr
    assert unfinished.items() <= files().items()

    for seed in [1, 2]:
        result = minnow.json(*words, "--seed", seed, "--resume")
        assert len(result["stats"]["step_s"]) == 1
        assert stored_settings(result["path"])["seed"] == str(seed)
    assert [Path(name).suffix for name in files()] == [".png"] * (1 if out else 4)


def test_resuming_spares_a_picture_that_has_the_default_name(minnow, words):
    interrupt(minnow, words)
    Path("qwen_image_mnn.png").write_bytes(b"an older picture")
    resumed = minnow.json(*words, "--resume")["path"]
    assert Path("qwen_image_mnn.png").read_bytes() == b"an older picture"
    np.testing.assert_array_equal(pixels(resumed), pixels(minnow.json(*words)["path"]))


def test_a_render_that_fails_before_its_first_step_leaves_nothing(minnow, words):
    os.symlink("/dev/full", "full.npy")
    assert "No space left" in minnow(*words, "--dump-embeds", "full.npy", expect=1).stderr
    assert os.listdir() == ["full.npy"]


@pytest.mark.parametrize("kind", ["png", "jpg", "webp"])
def test_the_prompt_is_stored_only_if_asked_for(minnow, words, kind):
    minnow(*words, *GUIDED, "--out", f"a.{kind}", "--preview", f"b.{kind}")
    for name, data in files().items():
        assert b"otter" not in data and b"heron" not in data
        assert stored_settings(name)["seed"] == "0"
    minnow(*words, *GUIDED, "--out", f"a.{kind}", "--embed-prompt")
    stored = stored_settings(f"a.{kind}")
    assert (stored["prompt"], stored["negative_prompt"]) == ("an otter", "a heron")


@pytest.mark.parametrize("flags", [GUIDED[:2], GUIDED[2:], [*GUIDED[:3], 1]])
def test_half_of_guidance_is_refused(minnow, words, flags):
    message = minnow(*words, *flags, expect=2).stderr
    assert "--negative-prompt" in message and "--true-cfg-scale" in message


def test_the_server_does_the_same(minnow, image_bundle):
    with Server(minnow, image_bundle) as server:

        def render(**fields):
            body = {"prompt": "an otter", "size": "32x32", "steps": 1, **fields}
            return server.post("/v1/images/generations", body)

        def settings(response):
            return stored_settings(
                io.BytesIO(base64.b64decode(response.json["data"][0]["b64_json"]))
            )

        assert "prompt" not in settings(render())
        assert settings(render(embed_prompt=True))["prompt"] == "an otter"
        for half in [{"negative_prompt": "a heron"}, {"guidance_scale": 4}]:
            refusal = render(**half)
            assert refusal.status == 400
            assert "negative_prompt" in refusal.error and "guidance_scale" in refusal.error
