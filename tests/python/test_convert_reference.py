"""`minnow convert` against transformers, and its quality on real weights."""

from pathlib import Path

import numpy as np
import pytest
from conversion import (
    LLAMA3_ROPE,
    MODELS,
    PROMPT,
    continue_prompt,
    draw_triangle,
    relative_error,
    run_exactly,
)
from tiny_models import tiny_bundle, tiny_checkpoint

pytestmark = pytest.mark.reference


def transformers_logits(checkpoint, ids, multimodal=False, **inputs):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    loader = AutoModelForImageTextToText if multimodal else AutoModelForCausalLM
    # The other forms of attention ignore a cap on the scores.
    model, notes = loader.from_pretrained(
        checkpoint, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not notes["missing_keys"]
    with torch.no_grad():
        return model(input_ids=torch.tensor([ids]), **inputs).logits[0].numpy()


def error_from(checkpoint, reply, logits, **options):
    expected = transformers_logits(checkpoint, PROMPT + reply["ids"][:-1], **options)
    return relative_error(logits, expected[len(PROMPT) - 1 :])


@pytest.mark.parametrize("model", MODELS)
def test_text(minnow, bin_dir, tmp_path, model):
    settings = {**MODELS[model], "dtype": "BF16"}
    result = continue_prompt(minnow, tiny_bundle(bin_dir, tmp_path / "m", bits=16, **settings))
    assert error_from(tmp_path / "m-checkpoint", *result, multimodal="tower" in settings) < 1e-4


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_a_stored_output_matrix_under_a_stale_flag(minnow, bin_dir, tmp_path, family):
    settings = {"family": family, "tied": False, "config_patch": {"tie_word_embeddings": True}}
    result = continue_prompt(minnow, tiny_bundle(bin_dir, tmp_path / "m", bits=16, **settings))
    assert error_from(tmp_path / "m-checkpoint", *result) < 1e-4


def test_picture(minnow, bin_dir, tmp_path):
    import torch
    from PIL import Image

    bundle = tiny_bundle(bin_dir, tmp_path / "m", bits=16, **MODELS["qwen3_5"])
    picture = draw_triangle(tmp_path / "triangle.png", 224, 320)
    reply, logits = run_exactly(minnow, bundle, "What is it?", "--image", picture)

    pixels = np.asarray(Image.open(picture), np.float32) / 127.5 - 1
    frames = np.stack([pixels, pixels]).reshape(2, 10, 2, 16, 7, 2, 16, 3)
    patches = frames.transpose(1, 4, 2, 5, 7, 0, 3, 6).reshape(280, 1536)
    ids = reply["prompt_ids"] + reply["ids"][:-1]
    image_pad = 293
    expected = transformers_logits(
        tmp_path / "m-checkpoint",
        ids,
        multimodal=True,
        pixel_values=torch.tensor(patches),
        image_grid_thw=torch.tensor([[1, 20, 14]]),
        mm_token_type_ids=(torch.tensor([ids]) == image_pad).int(),
    )
    assert relative_error(logits, expected[-len(logits) :]) < 1e-4


@pytest.mark.parametrize("factor", [8.0, 32.0])
def test_rope_scaling_flag(minnow, bin_dir, tmp_path, factor):
    plain = tiny_bundle(bin_dir, tmp_path / "plain", bits=16, config_patch={"rope_theta": 5e5})
    rope = {**LLAMA3_ROPE, "factor": factor, "original_max_position_embeddings": 8192}
    patch = {"rope_theta": 5e5, "rope_scaling": rope, "max_position_embeddings": 131072}
    scaled = tiny_checkpoint(bin_dir, tmp_path / "scaled", config_patch=patch)
    result = continue_prompt(minnow, plain, "--rope-scaling", f"llama3:{factor:g}")
    assert error_from(scaled, *result) < 1e-4


def test_real_weights_diverge_less_than_the_exporters_bundle(minnow, shared, tmp_path):
    from huggingface_hub import snapshot_download

    source = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    ours, theirs = tmp_path / "bundle", shared / "bundles" / "smollm2-135m-q4"
    minnow("convert", source, "--out", ours)
    assert (ours / "llm.mnn.weight").stat().st_size <= (theirs / "llm.mnn.weight").stat().st_size

    def kl(bundle):
        flags = ["--text", Path(__file__).parents[2] / "LICENSE", "--max-tokens", 1024]
        return minnow.json("eval", bundle, "--against", source, "--precision", "high", *flags)["kl"]

    assert kl(ours) <= 0.6 * kl(theirs)
