"""`minnow image` against NumPy, and against what qwen-image-mnn and diffusers rendered."""

import json
import subprocess
import sys

import numpy as np
import pytest
from picture_files import pixels, psnr, relative_error
from PIL import Image

VARIANTS = ["fp16", "int8", "int4"]
# The flags of each way to run, and the PSNR that it must reach.
MODES = {
    "high": (["--precision", "high"], 50),
    "default": ([], 35),
    "unfused": (["--precision", "high", "--no-fusion"], 50),
}


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1, 2**32, 2**64, 2**128 + 5, 10**200 + 1])
def test_noise_equals_numpys(bin_dir, seed):
    count = 200_000
    raw = subprocess.check_output([bin_dir / "noise_driver", str(seed), str(count)])
    expected = np.random.default_rng(seed).standard_normal(count, dtype=np.float32)
    assert np.abs(expected).max() > 3.66, "the tail of the ziggurat is not reached"
    np.testing.assert_array_equal(np.frombuffer(raw, np.float32), expected)


class Case:
    def __init__(self, shared, variant, folder):
        source = shared / "images" / f"qwen-image-tiny-{variant}"
        self.expected = source / "expected"
        self.bundle = source
        base = source.with_name("qwen-image-tiny-fp16") if variant == "alt" else source
        if variant == "alt":
            self.bundle = folder / "alt"
            self.bundle.mkdir()
            for file in base.glob("*.*"):
                other = source / file.name
                (self.bundle / file.name).symlink_to(other if other.exists() else file)
        self.facts = json.loads((base / "expected/case.json").read_text())
        self.out = folder / "out.png"
        self.flags = [self.facts["prompt"], "--model-dir", self.bundle, "--out", self.out]
        for name in ["seed", "steps", "height", "width"]:
            self.flags += [f"--{name}", self.facts[name]]
        self.flags += ["--threads", 1]

    def psnr_against(self, name):
        return psnr(pixels(self.out), pixels(self.expected / name))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("variant", [*VARIANTS, "alt"])
def test_picture_matches(minnow, shared, tmp_path, variant, mode):
    case = Case(shared, variant, tmp_path)
    flags, least = MODES[mode]
    minnow("image", *case.flags, *flags)
    assert case.psnr_against("image.png") >= least


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_guided_picture_matches(minnow, shared, tmp_path, variant, mode):
    case = Case(shared, variant, tmp_path)
    flags, least = MODES[mode]
    guided = case.facts["guided"]
    steering = ["--neg", guided["negative_prompt"], "--true-cfg-scale", guided["true_cfg_scale"]]
    minnow("image", *case.flags, *flags, *steering)
    assert case.psnr_against("guided.image.png") >= least


@pytest.mark.parametrize("variant", VARIANTS)
def test_dumps_match_and_recorded_arrays_are_accepted(minnow, shared, tmp_path, variant):
    case = Case(shared, variant, tmp_path)
    dumps = ["--dump-latents", tmp_path / "latents_steps", "--dump-e", tmp_path / "prompt_embeds"]
    minnow("image", *case.flags, "--precision", "high", *dumps)
    for name in ["latents_steps.npy", "prompt_embeds.npy"]:
        assert relative_error(np.load(tmp_path / name), np.load(case.expected / name)) < 1e-4
    given = ["--latents", case.expected / "latents_initial.npy", "--seed", 99]
    given += ["--prompt-embeds", case.expected / "prompt_embeds.npy"]
    minnow("image", *case.flags, "--precision", "high", *given)
    assert case.psnr_against("image.png") >= 50


@pytest.mark.parametrize("variant", [*VARIANTS, "alt"])
def test_everything_fuses(minnow, shared, tmp_path, variant):
    shown = minnow.json("show", Case(shared, variant, tmp_path).bundle)
    assert shown["unfused"] == []
    dit = shown["architecture"]["networks"]["dit"]
    assert (dit["weights"], dit["attention_layers"]) == (variant.replace("alt", "fp16"), 3)


@pytest.mark.parametrize(("width", "height"), [(160, 96), (32, 200)])
def test_other_sizes_match_the_peer(minnow, shared, tmp_path, width, height):
    case = Case(shared, "int8", tmp_path)
    flags = [*case.flags, "--width", width, "--height", height, "--steps", 3, "--rgb"]
    peer = [sys.executable, "-m", "qwen_image_mnn.cli", *flags, "--out", tmp_path / "peer.png"]
    subprocess.run(list(map(str, peer)), check=True, capture_output=True)
    minnow("image", *flags, "--precision", "high")
    assert psnr(pixels(case.out), pixels(tmp_path / "peer.png")) >= 50


def test_a_checkpoint_is_converted_on_first_use(minnow, shared, tmp_path):
    case = Case(shared, "fp16", tmp_path)
    checkpoint = shared / "images/qwen-image-tiny-hf"
    minnow("image", *case.flags, "--model-dir", checkpoint, "--quant", "fp16")
    # The published route truncates constants, which alone costs it 49 dB against the source.
    assert case.psnr_against("image.png") >= 45
    minnow("image", *case.flags, "--model-dir", checkpoint, "--quant", "int4")
    with Image.open(case.out) as picture:
        assert picture.text["weights"] == "int4"
