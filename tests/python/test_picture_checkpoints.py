"""Pictures in checkpoints with a SigLIP tower, against transformers."""

import pytest
from conversion import relative_error, run_exactly
from test_convert_reference import transformers_logits
from test_families_reference import CONFIGS, make  # noqa: F401
from test_picture_families import NORMAL, noise

pytestmark = pytest.mark.reference

TILE = 32
PAD = 293


def ask_twice(minnow, source, tmp_path, processor):
    """Returns the ids that were read, their last logits, and two pictures' pixel values."""
    (source / "preprocessor_config.json").write_text(processor.to_json_string())
    images, flags = [noise(60, 25), noise(40, 64)], []
    for number, image in enumerate(images):
        image.save(tmp_path / f"{number}.png")
        flags += ["--image", tmp_path / f"{number}.png"]
    reply, logits = run_exactly(minnow, source, "What are they?", *flags, "--chunk", 3)
    pixels = processor([images], return_tensors="pt")["pixel_values"]
    return reply["prompt_ids"] + reply["ids"][:-1], logits, pixels


def respell(source, name, old, new):
    (source / name).write_text((source / name).read_text().replace(old, new))


@pytest.mark.parametrize("newer", [False, True], ids=["older", "newer"])
def test_gemma3(minnow, make, tmp_path, newer):  # noqa: F811
    import torch
    from transformers import Gemma3ImageProcessorPil

    source = make(CONFIGS["gemma3"], newer)
    respell(source, "tokenizer_config.json", "<|image_pad|><|vision_end|>", "")
    processor = Gemma3ImageProcessorPil(size={"height": TILE, "width": TILE}, **NORMAL)
    ids, logits, pixels = ask_twice(minnow, source, tmp_path, processor)
    kinds = (torch.tensor([ids]) == PAD).int()
    expected = transformers_logits(
        source, ids, multimodal=True, pixel_values=pixels, token_type_ids=kinds
    )
    assert relative_error(logits, expected[-len(logits) :]) < 1e-4


@pytest.mark.parametrize("name", ["idefics3", "smolvlm"])
def test_smolvlm(minnow, make, tmp_path, name):  # noqa: F811
    from transformers import Idefics3ImageProcessorPil

    source = make(CONFIGS[name])
    respell(
        source,
        "tokenizer_config.json",
        "<|vision_start|><|image_pad|><|vision_end|>",
        "<|image_pad|>",
    )
    respell(source, "tokenizer.json", "<|vision_start|>", "<fake_token_around_image>")
    processor = Idefics3ImageProcessorPil(
        size={"longest_edge": 2 * TILE}, max_image_size={"longest_edge": TILE}, **NORMAL
    )
    ids, logits, pixels = ask_twice(minnow, source, tmp_path, processor)
    assert ids.count(PAD) == (3 + 5) * 4
    expected = transformers_logits(source, ids, multimodal=True, pixel_values=pixels)
    assert relative_error(logits, expected[-len(logits) :]) < 1e-4
