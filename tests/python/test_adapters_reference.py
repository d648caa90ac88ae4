"""Adapters, schedules and the step cache beside diffusers, on the tiny Qwen-Image checkpoint."""

import json
from pathlib import Path

import numpy as np
import pytest
from mock_hub import MockHub
from picture_files import pixels, psnr
from tiny_adapters import copy_checkpoint, random_pairs, write_adapter

pytestmark = pytest.mark.reference

PROMPT = "a red panda riding a blue bicycle"
WIDTH, HEIGHT = 128, 96
AS_GIVEN = {"use_dynamic_shifting": False, "shift_terminal": None}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def checkpoint(shared):
    return shared / "images/qwen-image-tiny-hf"


def load_pipeline(folder, **scheduler):
    import torch
    from diffusers import QwenImage21Pipeline

    pipeline = QwenImage21Pipeline.from_pretrained(folder, dtype=torch.float32)
    pipeline.scheduler.register_to_config(**scheduler)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def theirs(pipeline, **request):
    import torch

    noise = np.random.default_rng(7).standard_normal((1, WIDTH * HEIGHT // 256, 64), np.float32)
    made = pipeline(PROMPT, width=WIDTH, height=HEIGHT, latents=torch.from_numpy(noise), **request)
    return np.asarray(made.images[0])


@pytest.fixture
def ours(minnow, checkpoint):
    def run(*flags, env=None):
        words = ["image", PROMPT, "--model", checkpoint, "--quant", "fp16", "--seed", 7]
        words += ["--size", f"{WIDTH}x{HEIGHT}", "--precision", "high", "-o", "out.png"]
        run.stats = minnow.json(*words, *flags, env=env)["stats"]
        return pixels("out.png")

    return run


def test_several_adapters_as_diffusers_loads_them(checkpoint, ours):
    settings = {"r": 4, "lora_alpha": 8, "target_modules": list(random_pairs(checkpoint))}
    write_adapter("a.safetensors", random_pairs(checkpoint, size=0.1), settings)
    attention = random_pairs(checkpoint, seed=1, rank=8, only="attn")
    naming = {"style": "comfy", "prefix": "diffusion_model.", "alpha": np.float32(2)}
    write_adapter("b.safetensors", attention, **naming)
    pipeline = load_pipeline(checkpoint)
    for name in "ab":
        pipeline.load_lora_weights(".", weight_name=f"{name}.safetensors", adapter_name=name)
    pipeline.set_adapters(["a", "b"], [0.8, 3])
    expected = theirs(pipeline, num_inference_steps=4, negative_prompt="blur", true_cfg_scale=2)
    flags = ["--steps", 4, "--negative-prompt", "blur", "--cfg-scale", 2]
    assert psnr(ours(*flags), expected) < 25
    flags += ["--lora", "a.safetensors:0.8", "--lora", "b.safetensors:3"]
    assert psnr(ours(*flags), expected) >= 45


def test_fast(checkpoint, ours, tmp_path):
    name = "pytorch_lora_weights.safetensors"
    write_adapter(name, random_pairs(checkpoint, rank=16, only="attn"), style="lightning")
    pipeline = load_pipeline(checkpoint, shift_terminal=None)
    pipeline.load_lora_weights(".", weight_name=name)
    hub = MockHub()
    try:
        hub.publish("lightx2v/Qwen-Image-2.1-Lightning", {name: Path(name).read_bytes()})
        picture = ours("--fast", env=hub.environment(tmp_path / "user"))
    finally:
        hub.close()
    assert psnr(picture, theirs(pipeline, sigmas=[1, 0.75, 0.5, 0.25])) >= 45


def test_sigmas(checkpoint, ours):
    expected = theirs(load_pipeline(checkpoint, **AS_GIVEN), sigmas=[1, 0.94, 0.4])
    assert psnr(ours("--sigmas", "1,0.94,0.4"), expected) >= 45


@pytest.mark.parametrize(
    "scheduler", [AS_GIVEN, {"shift_terminal": None}, {"use_dynamic_shifting": False, "shift": 3}]
)
def test_a_distilled_checkpoint(checkpoint, ours, scheduler):
    turbo = copy_checkpoint(checkpoint, Path("turbo"))
    changes = {"model_index.json": {"sample_sigmas": [1, 0.9, 0.4]}}
    for name, change in (changes | {"scheduler/scheduler_config.json": scheduler}).items():
        (turbo / name).write_text(json.dumps(json.loads((turbo / name).read_text()) | change))
    assert psnr(ours("--model", turbo), theirs(load_pipeline(turbo))) >= 45


def test_the_step_cache(checkpoint, ours):
    """diffusers has no first-block cache for this model, so hooks on its blocks make one."""
    steps, threshold, rows = 20, 0.5, WIDTH * HEIGHT // 256
    pipeline = load_pipeline(checkpoint)
    skips, kept = [], {}

    def after_first(_block, args, kwargs, stream):
        kept["stream"] = stream[:, -rows:]
        added = kept["stream"] - (args[0] if args else kwargs["hidden_states"])[:, -rows:]
        skip = 2 <= len(skips) < 17 and not all(skips[-2:])
        skips.append(
            skip and (added - kept["first"]).abs().mean() < threshold * kept["first"].abs().mean()
        )
        if not skips[-1]:
            kept["first"] = added

    def after_last(_block, _args, stream):
        if skips[-1]:
            return kept["stream"] + kept["others"]
        kept["others"] = stream[:, -rows:] - kept["stream"]
        return stream

    blocks = pipeline.transformer.transformer_blocks
    blocks[0].register_forward_hook(after_first, with_kwargs=True)
    blocks[-1].register_forward_hook(after_last)
    expected = theirs(pipeline, num_inference_steps=steps)
    assert psnr(ours("--steps", steps, "--step-cache", threshold), expected) >= 45
    assert 0 < ours.stats["skipped_steps"] == sum(skips) < 10
