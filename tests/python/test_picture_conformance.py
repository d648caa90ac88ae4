"""Pictures in bundles of every family, against the results in their expected.json."""

import json

import numpy as np
import pytest
from PIL import Image
from test_conformance import check_logits, run

FAMILIES = [
    "gemma3",
    "gemma3-v32",
    "gemma4",
    "lfm2-vl",
    "qwen2-vl",
    "qwen25-vl",
    "qwen3-vl",
    "qwen3-vl-moe",
    "qwen3-vl-v33",
    "qwen35-moe",
    "smolvlm",
]
HIGH = ["--precision", "high"]


def picture_cases(folder):
    return json.loads((folder / "expected.json").read_text()).get("image_cases", [])


def ask(minnow, folder, tmp_path, case, *flags):
    question = [case["question"], "--image", folder / case["image"]]
    return run(minnow, tmp_path, folder, len(case["greedy_ids"]), *question, *flags)


def check_picture_case(minnow, folder, tmp_path, case, *flags):
    result, logits = ask(minnow, folder, tmp_path, case, *HIGH, *flags)
    assert result["prompt_text"] == case["prompt_text"]
    assert result["prompt_ids"] == case["prompt_ids"]
    check_logits(logits, case)
    # MNN numbers the tokens of a reply wrongly after a Qwen picture.
    assert result["ids"] == case.get("greedy_ids_hf_positions", case["greedy_ids"])


def check_picture_cases(minnow, folder, tmp_path, *flags):
    cases = picture_cases(folder)
    assert cases
    for case in cases:
        check_picture_case(minnow, folder, tmp_path, case, *flags)


def test_every_bundle_with_pictures_is_listed(shared):
    folders = [path.parent for path in (shared / "families").glob("*/expected.json")]
    assert {folder.name for folder in folders if picture_cases(folder)} == set(FAMILIES)


@pytest.mark.parametrize("name", FAMILIES)
def test_prompts_logits_and_greedy_ids(minnow, shared, tmp_path, name):
    folder = shared / "families" / name
    assert minnow.json("show", folder)["architecture"]["vision"]
    check_picture_cases(minnow, folder, tmp_path)


@pytest.mark.parametrize("name", FAMILIES)
def test_embeddings(vision_driver, shared, name):
    folder = shared / "families" / name
    for case in picture_cases(folder):
        image = Image.open(folder / case["image"]).convert("RGB")
        expected = np.load(folder / case["embeddings"]).ravel()
        for mode in ("high", "plain"):
            rows = vision_driver("encode", folder, mode, 0, image=image).view(np.float32)
            np.testing.assert_allclose(rows, expected, rtol=0, atol=1e-3, err_msg=mode)


def test_smolvlm_gives_its_processors_tiles_if_the_budget_has_room(minnow, shared, tmp_path):
    folder = shared / "families" / "smolvlm"
    [case] = picture_cases(folder)
    [split] = case["alternatives"]
    check_picture_case(minnow, folder, tmp_path, case | split, "--image-pixels", 256 * 256)


@pytest.mark.parametrize("name", ["gemma3", "smolvlm"])
def test_chunks_that_would_cut_a_picture_change_nothing(minnow, shared, tmp_path, name):
    folder = shared / "families" / name
    [case] = picture_cases(folder)
    twice = ["--image", folder / case["image"]]
    whole = ask(minnow, folder, tmp_path, case, *twice)[1]
    for chunk in (1, 7):
        cut = ask(minnow, folder, tmp_path, case, *twice, "--chunk", chunk)[1]
        np.testing.assert_array_equal(cut, whole)
