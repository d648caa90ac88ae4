"""How each family beyond Qwen scales, cuts and spells pictures, on generated bundles."""

import functools
import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from tiny_models import tiny_bundle
from tiny_towers import FAKE, GEMMA4_MIX, MEAN, SIDE, STD, TILE_ROWS, add_tower

SIZES = [(1, 1), (20, 31), (33, 32), (64, 48), (47, 90), (100, 100), (128, 65), (7, 500), (333, 90)]
NORMAL = {"image_mean": MEAN.tolist(), "image_std": STD.tolist()}
SQUARE = {"height": SIDE, "width": SIDE}


@pytest.fixture(scope="module")
def bundle(bin_dir, tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    text = tiny_bundle(bin_dir, root / "text", family="qwen2", vocabulary=448, layers=1)
    return functools.cache(lambda family: add_tower(text, root / family, family))


@pytest.fixture
def rows(vision_driver, bundle):
    def encode(family, image, budget=0):
        return vision_driver("encode", bundle(family), "high", budget, image=image).view(np.float32)

    return encode


@pytest.fixture
def ask(minnow, bundle, tmp_path):
    """Runs a message of texts and Pillow images. Returns the result, with its `logits`."""

    def run(family, parts, *flags):
        content = []
        for number, part in enumerate(parts):
            if isinstance(part, str):
                content.append({"type": "text", "text": part})
            else:
                part.save(tmp_path / f"{number}.png")
                content.append({"type": "image_url", "image_url": {"url": f"{number}.png"}})
        chat, logits = tmp_path / "messages.json", tmp_path / "logits.npy"
        chat.write_text(json.dumps([{"role": "user", "content": content}]))
        flags = ["--messages", chat, "--max-tokens", 1, "--logits", logits, *flags]
        return minnow.json("run", bundle(family), *flags) | {"logits": np.load(logits)}

    return run


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def planes(tile):
    return ((np.asarray(tile) / 255 - MEAN) / STD).transpose(2, 0, 1)


def assert_rows(found, expected, size):
    np.testing.assert_allclose(found, np.ravel(expected), rtol=0, atol=1e-5, err_msg=str(size))


def turn(content):
    return f"<|im_start|>user\n{content}<|im_end|>\n<|im_start|>assistant\n"


def pads(token, tiles=1):
    return token * (tiles * TILE_ROWS)


SMOL, LFM, INTERN = pads("<image>"), pads("<image>"), "<IMG_CONTEXT>"
# A picture of one tile, and one of two side by side.
SPELLINGS = {
    "gemma3": [f"\n\n<start_of_image>{pads('<image_soft_token>')}<end_of_image>\n\n"] * 2,
    "smolvlm": [
        f"{FAKE}<global-img>{SMOL}{FAKE}",
        f"{FAKE}<row_1_col_1>{SMOL}{FAKE}<row_1_col_2>{SMOL}\n\n{FAKE}<global-img>{SMOL}{FAKE}",
    ],
    "lfm2_vl": [
        f"<|image_start|>{LFM}<|image_end|>",
        f"<|image_start|><|img_row_1_col_1|>{LFM}<|img_row_1_col_2|>{LFM}"
        f"<|img_thumbnail|>{LFM}<|image_end|>",
    ],
    "internvl": [f"<img>{pads(INTERN)}</img>\n", f"<img>{pads(INTERN, 3)}</img>\n"],
}


@pytest.mark.parametrize("family", SPELLINGS)
def test_several_pictures_are_spelt_in_their_places(minnow, bundle, ask, family):
    small, wide = noise(SIDE, SIDE), noise(2 * SIDE, SIDE) if family != "lfm2_vl" else noise(90, 45)
    one, two = SPELLINGS[family]
    text = turn(f"{one}{two}and{one}Which?")
    expected = minnow.json("tokenize", bundle(family), stdin=text)["ids"]
    assert ask(family, [small, wide, "and", small, "Which?"])["prompt_ids"] == expected


def test_fastvlm_needs_no_token_for_a_picture(minnow, bundle, ask):
    before, after = (
        minnow.json("tokenize", bundle("fastvlm"), stdin=text)["ids"]
        for text in turn("@\nWhat?").split("@")
    )
    ids = ask("fastvlm", [noise(50, 20), "What?"])["prompt_ids"]
    assert (ids[: len(before)], ids[len(before) + TILE_ROWS :]) == (before, after)


@pytest.mark.parametrize(("family", "marker"), [("fastvlm", "<image>"), ("gemma4", "<|image|>")])
def test_a_typed_marker_stays_text(ask, family, marker):
    def length(text):
        return len(ask(family, [noise(9, 9), text], "--image-pixels", 10000)["prompt_ids"])

    assert length(f"1{marker}2") - length("12") in range(5, len(marker) + 1)


def test_a_photo_is_scaled_with_its_familys_filter_as_it_is_decoded(ask):
    photo = noise(640, 320)
    for family, size, resample in [
        ("gemma3", (SIDE, SIDE), Image.Resampling.BILINEAR),
        ("smolvlm", (4 * SIDE, 2 * SIDE), Image.Resampling.LANCZOS),
        ("fastvlm", (SIDE, SIDE // 2), Image.Resampling.BICUBIC),
    ]:
        scaled = ask(family, [photo.resize(size, resample), "Hi"])["logits"]
        np.testing.assert_array_equal(ask(family, [photo, "Hi"])["logits"], scaled)


@pytest.mark.parametrize("family", ["smolvlm", "lfm2_vl", "internvl"])
def test_the_budget_bounds_the_tiles(rows, family):
    for tiles, passes in [(0.1, 1), (1, 1), (4, 5), (9, 10)]:
        found = rows(family, noise(300, 300), int(tiles * SIDE * SIDE))
        assert found.size == passes * 3 * SIDE * SIDE, tiles


def test_a_tower_with_unknown_tokens_refuses_pictures_but_not_text(minnow, bundle, tmp_path):
    folder = bundle("unknown")
    noise(9, 9).save(tmp_path / "a.png")
    assert not minnow.json("show", folder)["architecture"]["vision"]
    minnow("run", folder, "Hi", "--max-tokens", 1)
    done = minnow("run", folder, "Hi", "--image", tmp_path / "a.png", expect=None)
    assert done.returncode != 0
    assert "not those of Gemma 3, InternVL or FastVLM" in done.stderr


def test_fastvlm_keeps_a_pictures_shape(rows):
    for size in [(64, 32), (50, 200), (8, 8)]:
        image = noise(*size)
        assert_rows(rows("fastvlm", image), planes(ImageOps.pad(image, (SIDE, SIDE))), size)


@pytest.mark.reference
def test_smolvlm_matches_its_processor(rows, ask, bundle):
    from transformers import Idefics3ImageProcessorPil, Idefics3Processor, PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(bundle("smolvlm") / "tokenizer.json"))

    def processor(longest):
        tile = {"longest_edge": SIDE}
        return Idefics3ImageProcessorPil(
            size={"longest_edge": longest}, max_image_size=tile, **NORMAL
        )

    everything = 16 * SIDE * SIDE
    images = [noise(*size) for size in SIZES]
    for image in images:
        expected = processor(4 * SIDE)(image)["pixel_values"]
        assert_rows(rows("smolvlm", image, everything), expected, image.size)
        enough = min(-(-max(image.size) // SIDE), 4) * SIDE
        assert_rows(rows("smolvlm", image), processor(enough)(image)["pixel_values"], image.size)

    whole = Idefics3Processor(processor(4 * SIDE), tokenizer, image_seq_len=TILE_ROWS)
    expected = whole(text=turn("<image><image>or<image>?"), images=[images[3:6]])["input_ids"][0]
    parts = [images[3], images[4], "or", images[5], "?"]
    assert ask("smolvlm", parts, "--image-pixels", everything)["prompt_ids"] == list(expected)


@pytest.mark.reference
def test_gemma3_matches_its_processor(rows):
    from transformers import Gemma3ImageProcessorPil

    processor = Gemma3ImageProcessorPil(size=SQUARE, **NORMAL)
    for size in SIZES:
        assert_rows(rows("gemma3", noise(*size)), processor(noise(*size))["pixel_values"], size)


@pytest.mark.reference
@pytest.mark.parametrize(("tokens", "budget"), [(280, 0), (70, 70 * 48 * 48)])
def test_gemma4_matches_its_processor(rows, tokens, budget):
    from transformers import Gemma4ImageProcessorPil

    processor = Gemma4ImageProcessorPil(max_soft_tokens=tokens, do_normalize=True, **NORMAL)
    for size in [(1, 1), (640, 480), (500, 1300), (900, 3), (9, 800)]:
        inputs = processor(noise(*size))
        patches = np.concatenate([inputs["pixel_values"][0], inputs["image_position_ids"][0]], 1)
        expected = (
            patches.reshape(tokens, -1)[: inputs["num_soft_tokens_per_image"][0]] @ GEMMA4_MIX
        )
        found = rows("gemma4", noise(*size), budget)
        np.testing.assert_allclose(found, expected.ravel(), rtol=0, atol=1e-3, err_msg=str(size))


@pytest.mark.reference
@pytest.mark.parametrize("family", ["internvl", "lfm2_vl"])
def test_grids_by_shape_match_internvls_processor(rows, family):
    """LFM2-VL's own needs torchvision, and has the same rule with other settings."""
    from transformers import GotOcr2ImageProcessorPil

    lfm2 = {"min_patches": 2, "max_patches": 10, "resample": Image.Resampling.BILINEAR}
    processor = GotOcr2ImageProcessorPil(
        size=SQUARE, **NORMAL, **(lfm2 if family == "lfm2_vl" else {})
    )
    for size in SIZES:
        image = noise(*size)
        rounded = [max(16, round(side / 32) * 32) for side in size]
        is_cut = family == "internvl" or np.prod(rounded) > 2 * SIDE * SIDE
        expected = processor(image, crop_to_patches=bool(is_cut))["pixel_values"]
        tiles = len(expected) - 1
        if tiles > 0 and size[0] * size[1] > 4 * tiles * SIDE * SIDE:
            # So large a picture is kept only as its tiles, which in these sizes form one row.
            kept = image.resize((tiles * SIDE, SIDE), processor.resample)
            expected[-1] = planes(kept.resize((SIDE, SIDE), processor.resample))
        assert_rows(rows(family, image), expected, size)
