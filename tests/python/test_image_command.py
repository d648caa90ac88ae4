"""`minnow image` on a generated bundle: flags, files and resuming."""

import fcntl
import io
import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pexpect
import pytest
from picture_files import pixels, psnr, saved, stored_settings
from PIL import Image
from tiny_models import tiny_image_bundle

PROMPT = 'an otter 🦦 <b> & "co"\non two lines'
LONGER = ["--size", 160, "--steps", 6]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def words(image_bundle):
    return ["image", PROMPT, "--model", image_bundle, "--size", 64, "--steps", 3, "--threads", 1]


@pytest.fixture
def draw(minnow, words):
    def run(*flags, out="out.png"):
        minnow(*words, "--out", out, *flags)
        return pixels(out)

    return run


def test_defaults_and_the_closing_line(minnow, words, tmp_path):
    done = minnow(*words, "--quiet", "--cache-file", "unused")
    assert done.stdout.startswith(f"saved {tmp_path}/qwen_image_mnn.png  (64x64, RGBA) in ")
    assert done.stderr == ""
    assert os.listdir() == ["qwen_image_mnn.png"]
    assert pixels("qwen_image_mnn.png").std() > 10


def test_json(minnow, words):
    result = minnow.json(*words, "--out", "a.png", "--seed", 2**64 - 1)
    assert (result["path"], result["seed"]) == ("a.png", 2**64 - 1)
    stats = result["stats"]
    assert (stats["backend"], len(stats["step_s"])) == ("cpu", 3)
    assert all(stats[key] > 0 for key in ["load_s", "encode_s", "decode_s", "peak_rss_mb"])
    assert minnow.json(*words, "--seed", 2**64)["seed"] == str(2**64)


def test_each_flag_of_the_other_command_has_its_prefixes(minnow, draw, image_bundle):
    full = draw(
        "--width", 96, "--seed", 5, "--negative-prompt", "--st", "--true-cfg-scale", 2, "--rgb"
    )
    short = ["--mod", image_bundle, "--si=64", "--w", 96, "--hei", 0, "--st", 3, "--se", 5, "--rg"]
    short += ["--n", "--st", "--tr", 2, "--o", "b.png", "--b", "cpu", "--pre", "low", "--c", "x"]
    minnow("image", PROMPT, *short, "--qui", "--qua", "int4", "--re", "a/b", "--th", 1)
    assert full.shape == (64, 96, 3)
    np.testing.assert_array_equal(pixels("b.png"), full)
    assert "--size or --steps" in minnow("image", "a", "--s", 1, expect=2).stderr
    assert minnow("image", "--v").stdout == minnow("--version").stdout


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "RGBA"), ("a.JPG", "RGB"), ("模型 é.webp", "RGBA")]
)
def test_each_format_stores_the_settings(draw, name, mode):
    flags = ["--seed", 11, "--negative-prompt", "blur", "--true-cfg-scale", 2.5, "--height", 100]
    picture = draw(*flags, "--embed-prompt", out=name)
    exact = draw(*flags, *(["--rgb"] if mode == "RGB" else []))
    assert picture.shape == exact.shape == (96, 64, len(mode))
    # No channel may be further off than in the file that Pillow writes at the same quality.
    kind = {".png": "PNG", ".JPG": "JPEG", ".webp": "WEBP"}[Path(name).suffix]
    pillows = pixels(io.BytesIO(saved(Image.fromarray(exact), kind, quality=95, subsampling=0)))
    for channel in range(len(mode)):
        ours, theirs = (psnr(one[..., channel], exact[..., channel]) for one in (picture, pillows))
        assert ours > theirs - 1, mode[channel]
    wanted = {"prompt": PROMPT, "negative_prompt": "blur", "true_cfg_scale": "2.5", "seed": "11"}
    wanted |= {"steps": "3", "width": "64", "height": "96", "precision": "low", "weights": "fp32"}
    assert wanted.items() <= stored_settings(name).items()


def test_a_character_that_xml_forbids_is_replaced(minnow, words):
    minnow(words[0], "a\x01b", *words[2:], "--out", "a.jpg", "--embed-prompt")
    assert stored_settings("a.jpg")["prompt"] == "a\ufffdb"


def test_rgb_is_pillows_blend_over_white(draw):
    rgba = Image.fromarray(draw())
    flat = Image.new("RGB", rgba.size, (255, 255, 255))
    flat.paste(rgba, mask=rgba.getchannel("A"))
    np.testing.assert_array_equal(draw("--rgb"), np.asarray(flat))


def test_notices(minnow, words):
    assert "100 x 64 is rounded to 96 x 64" in minnow(*words, "--width", 100, "-q").stderr


def test_one_step_gives_a_picture(draw):
    assert draw("--steps", 1).std() > 10


def test_count_takes_consecutive_seeds(minnow, words, draw):
    result = minnow.json(
        *words, "--count", 3, "--seed", 2**32 - 1, "--out", "a.png", "--dump-l", "z"
    )
    assert result["images"] == [{"path": f"a-{i + 1}.png", "seed": 2**32 - 1 + i} for i in range(3)]
    assert sorted(os.listdir()) == [
        f"{name % i}" for name in ["a-%d.png", "z-%d.npy"] for i in [1, 2, 3]
    ]
    np.testing.assert_array_equal(pixels("a-2.png"), draw("--seed", 2**32))
    assert stored_settings("a-2.png")["seed"] == str(2**32)
    assert not np.array_equal(pixels("a-1.png"), pixels("a-2.png"))


@pytest.mark.parametrize(
    "stored",
    [lambda a: a, lambda a: a[0], lambda a: a.astype(">f8"), np.asfortranarray],
    ids=["plain", "no batch", "big-endian doubles", "by columns"],
)
def test_latents_as_numpy_saves_them(draw, stored):
    np.save("noise.npy", stored(np.random.default_rng(9).standard_normal((1, 16, 64), np.float32)))
    np.testing.assert_array_equal(draw("--latents", "noise.npy"), draw("--seed", 9))


def test_dumps_can_be_fed_back(draw):
    picture = draw("--dump-latents", "z", "--dump-embeds", "e.npy")
    assert np.load("z.npy").shape == (3, 16, 64)
    states = np.load("e.npy")
    assert states.shape[::2] == (1, 32)
    np.testing.assert_array_equal(draw("--prompt-embeds", "e.npy"), picture)
    np.save("half.npy", states.astype(np.float16))
    assert psnr(draw("--prompt-embeds", "half.npy"), picture) > 50
    np.save("other.npy", -states)
    assert psnr(draw("--prompt-embeds", "other.npy"), picture) < 50


@pytest.mark.parametrize(
    ("array", "cut", "reason"),
    [
        (np.zeros((1, 64, 16), np.float32), None, "(1,64,16), but (1,16,64)"),
        (np.zeros((1, 16, 64), np.int32), None, "not floats"),
        (np.zeros((1, 16, 64), np.float32), -1, "cut short"),
        (np.zeros((1, 16, 64), np.float32), 5, "not a .npy file"),
        (np.full((1, 16, 64), np.nan), None, "not all finite"),
    ],
)
def test_unfit_latents(minnow, words, tmp_path, array, cut, reason):
    path = tmp_path / "bad.npy"
    np.save(path, array)
    path.write_bytes(path.read_bytes()[:cut])
    assert reason in minnow(*words, "--latents", path, expect=1).stderr


@pytest.mark.parametrize(
    ("flags", "code", "reason"),
    [
        ([], 2, "a prompt is required"),
        ([""], 2, "the prompt is empty"),
        (["a", "--steps", 0], 2, "--steps"),
        (["a", "--size", 16], 2, "from 32 to 8192"),
        (["a", "--seed", -1], 2, "--seed"),
        (["a", "--backend", "metal"], 2, '"metal"'),
        (["a", "--quant", "int3"], 2, "fp16|int8|int4"),
        (["a", "--out", "a.gif"], 2, ".png, .jpg or .webp"),
        (["a", "--preview", "a"], 2, ".png, .jpg or .webp"),
        (["a", "--out", "b.png", "--count", 2, "--preview", "./b-1.png"], 2, "written twice"),
        (["a", "--count", 2, "--latents", "z.npy"], 2, "the same picture"),
        (["a", "--out", "missing/a.png"], 1, "missing/a.png: cannot write"),
        (["a", "--out", "folder.png"], 1, "folder.png: cannot write"),
        (["a", "--preview", "missing/a.png"], 1, "cannot write"),
        (["a", "--dump-latents", "missing/z"], 1, "cannot write"),
        (["a", "--model-dir", "models/none"], 1, "models/none: there is no such folder"),
        (["a", "--model", "folder.png"], 1, "there is no dit.mnn"),
    ],
)
def test_refusals_come_before_any_model_is_sought(minnow, flags, code, reason):
    os.mkdir("folder.png")
    done = minnow("image", "--offline", *flags, expect=code)
    assert reason in done.stderr
    assert (done.stdout, os.listdir()) == ("", ["folder.png"])


@pytest.mark.parametrize("keep", [None, 0.5], ids=["missing", "cut"])
@pytest.mark.parametrize(
    "name",
    ["dit.mnn", "dit.mnn.weight", "text_encoder.mnn.weight", "vae_decoder.mnn", "vae_config.json"],
)
def test_a_broken_bundle_names_the_file(minnow, words, image_bundle, tmp_path, name, keep):
    path = shutil.copytree(image_bundle, tmp_path / "copy") / name
    data = path.read_bytes()
    path.unlink()
    if keep:
        path.write_bytes(data[: int(len(data) * keep)])
    done = minnow(*words, "--model", "copy", expect=1)
    assert name in done.stderr
    assert "seed 0" not in done.stderr, "the render was begun"


def test_show_describes_it_and_run_points_to_image(minnow, image_bundle):
    shown = minnow.json("show", image_bundle)
    assert shown["architecture"]["networks"]["dit"]["attention_layers"] == 2
    assert shown["files"]["dit.mnn"] == (image_bundle / "dit.mnn").stat().st_size
    assert "1024 x 1024" in minnow("show", image_bundle).stdout
    assert "minnow image" in minnow("run", image_bundle, "hi", expect=1).stderr


def progress():
    """(pictures, steps) done, by the resume file."""
    header = json.loads(Path("out.png.resume").read_bytes().split(b"\n")[1])
    return header["pictures_done"], header["steps_done"]


def new_preview_pipe():
    """It holds less than one preview, so a render that writes to it waits for the reader."""
    os.mkfifo("new")
    reader = os.open("new", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(reader, True)
    os.replace("new", "pipe.png")
    return os.fdopen(reader, "rb")


def stop_midway(minnow, words, how, reached=(0, 2)):
    """Sends a signal just after a given step. Returns the exit code, messages and previews."""
    command = [minnow.binary, *map(str, words), "--out", "out.png", "--preview", "pipe.png"]
    pipe = new_preview_pipe()
    previews = []
    process = subprocess.Popen(command, env=minnow.env, stderr=subprocess.PIPE, text=True)
    stopped = False
    while not stopped:
        assert select.select([pipe], [], [], 120)[0], "no preview came"
        if stopped := progress() == reached:
            process.send_signal(how)
        with pipe as full:
            pipe = new_preview_pipe()
            previews.append(full.read())
    pipe.close()
    messages = process.communicate(timeout=120)[1]
    os.unlink("pipe.png")
    return process.returncode, messages, previews


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_resuming_gives_the_identical_files(minnow, words, tmp_path, how, code):
    words += [*LONGER, "--negative-prompt", "blur", "--true-cfg-scale", 2]
    minnow(*words, "--out", "whole.png", "--dump-latents", "whole")
    words += ["--dump-latents", "out"]
    exit_code, messages, _ = stop_midway(minnow, words, how)
    assert exit_code == code
    assert ("add --resume" in messages) == (how == signal.SIGINT)
    assert sorted(os.listdir()) == ["out.png.resume", "whole.npy", "whole.png"]

    result = minnow.json(*words, "--out", "out.png", "--resume", "--threads", 2)
    assert len(result["stats"]["step_s"]) == 4
    for kind in ["png", "npy"]:
        assert (tmp_path / f"out.{kind}").read_bytes() == (tmp_path / f"whole.{kind}").read_bytes()
    assert not os.path.exists("out.png.resume")


def test_a_full_disk_at_the_end_loses_no_step(minnow, words, draw):
    os.symlink("/dev/full", "full.png")
    messages = minnow(*words, "--out", "full.png", expect=1).stderr
    assert "No space left" in messages and "add --resume" in messages
    os.unlink("full.png")
    assert minnow.json(*words, "--out", "full.png", "--resume")["stats"]["step_s"] == []
    np.testing.assert_array_equal(pixels("full.png"), draw())


def test_resuming_a_count_keeps_the_finished_pictures(minnow, words, draw):
    words += LONGER
    stop_midway(minnow, [*words, "--count", 3], signal.SIGKILL, reached=(1, 1))
    first = os.stat("out-1.png").st_mtime_ns
    assert len(minnow.json(*words, "--count", 3, "--out", "out.png", "--resume")["images"]) == 3
    assert os.stat("out-1.png").st_mtime_ns == first
    for index in range(3):
        np.testing.assert_array_equal(pixels(f"out-{index + 1}.png"), draw("--seed", index))


def test_resuming_is_refused_for_another_render(minnow, words, bin_dir, image_bundle, tmp_path):
    words += LONGER
    stop_midway(minnow, words, signal.SIGKILL)
    saved = (tmp_path / "out.png.resume").read_bytes()
    words += ["--out", "out.png", "--resume"]
    for flags, name in [
        (["--seed", 1], "seed"),
        (["--steps", 9], "steps"),
        (["--width", 96], "width"),
        (["--precision", "high"], "precision"),
        (["--negative-prompt", "a", "--true-cfg-scale", 2], "negative_prompt"),
        (["--model", tiny_image_bundle(bin_dir, tmp_path / "other", seed=2)], "model_fingerprint"),
    ]:
        assert f"another render: {name} was" in minnow(*words, *flags, expect=1).stderr
    assert "prompt was" in minnow("image", "a heron", *words[2:], expect=1).stderr
    assert (tmp_path / "out.png.resume").read_bytes() == saved
    moved = shutil.copytree(image_bundle, tmp_path / "moved")
    assert "resuming after step" in minnow(*words, "--model", moved).stderr
    assert "starting afresh" in minnow(*words).stderr
    (tmp_path / "out.png.resume").write_bytes(saved)
    assert "holds an unfinished render" in minnow(*words[:-1]).stderr


def test_the_preview_changes_each_step_and_ends_as_the_picture(minnow, words, draw, tmp_path):
    previews = stop_midway(minnow, [*words, *LONGER], signal.SIGKILL, reached=(0, 5))[2]
    assert len(set(previews)) == len(previews) == 5
    (tmp_path / "first.png").write_bytes(previews[0])
    assert pixels("first.png").shape == (160, 160, 3)
    np.testing.assert_array_equal(draw("--preview", "preview.png"), draw())
    np.testing.assert_array_equal(pixels("preview.png"), draw())


def test_a_terminal_gets_a_bar_with_the_time_left(minnow, words):
    arguments = [*map(str, words), "--size", "512", "--steps", "1000"]
    child = pexpect.spawn(str(minnow.binary), arguments, env={**minnow.env, "TERM": "xterm"})
    child.expect(r"Denoising \[[#-]+\] +\d+% +\d+/1000 .* left", timeout=300)
    child.sendintr()
    child.expect("add --resume", timeout=300)
    child.expect(pexpect.EOF)
    child.close()
    assert child.exitstatus == 130
