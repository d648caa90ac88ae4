"""`minnow image` from pictures: photos and masks as people save them, resuming, and refusals."""

import json
import os
import shutil
import signal

import numpy as np
import pytest
from editing import add_tower, as_holes, oval_mask, photo
from mock_hub import MockHub
from picture_files import pixels, psnr, stored_settings
from PIL import Image, ImageOps
from test_image_command import stop_midway
from tiny_image_checkpoint import write_pipeline

PROMPT = "a heron"
ORIENTATION = 0x0112


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo().save("photo.png")
    photo((64, 96), seed=2).save("other.png")
    oval_mask().save("mask.png")


@pytest.fixture
def words(editing_bundle):
    return ["image", PROMPT, "--model", editing_bundle, "--steps", 3, "--threads", 1]


@pytest.fixture
def draw(minnow, words):
    def run(*flags):
        minnow(*words, "--out", "out.png", *flags)
        return pixels("out.png")

    return run


def test_the_strength_runs_the_end_of_the_schedule(minnow, words, draw):
    start = ["--init-image", "photo.png", "--out", "out.png", "--steps", 10]
    for flags, steps in [
        ([], 6),
        *((["--strength", x], n) for x, n in [(0.95, 9), (0.01, 1), (0, 0)]),
    ]:
        result = minnow.json(*words, *start, *flags, "--dump-latents", "steps")
        assert len(result["stats"]["step_s"]) == len(np.load("steps.npy")) == steps
    np.testing.assert_array_equal(
        draw("--init-image", "photo.png", "--strength", 1), draw("--width", 96, "--height", 64)
    )


@pytest.mark.parametrize(
    ("own", "flags", "size"),
    [
        ((101, 57), [], (96, 64)),
        ((5, 7), [], (32, 32)),
        ((4000, 130), ["--width", 1024], (1024, 32)),
        ((300, 200), ["--height", 64], (96, 64)),
        ((300, 200), ["--size", 64], (64, 64)),
    ],
)
def test_the_size_follows_the_picture(minnow, words, own, flags, size):
    photo(own).save("own.jpg")
    done = minnow(*words, "--init-image", "own.jpg", "--out", "out.png", *flags)
    assert Image.open("out.png").size == size
    assert ("stretched" in done.stderr) == ("--size" in flags)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_a_picture_is_turned_and_scaled_as_pillow_does_it(draw, mode):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    photo((131, 203), mode=mode).save("lying.png", exif=exif)
    upright = ImageOps.exif_transpose(Image.open("lying.png")).convert("RGBA")
    fitted = np.asarray(upright.resize((96, 64), Image.Resampling.LANCZOS))
    made = draw("--init-image", "lying.png", "--mask", "mask.png", "--keep-unmasked", "--width", 96)
    held = pixels("mask.png") == 0
    np.testing.assert_array_equal(made[held], fitted[held])
    assert psnr(made[~held], fitted[~held]) < 20


def test_every_form_of_a_mask_means_the_same(draw):
    mask = oval_mask()
    expected = draw("--init-image", "photo.png", "--mask", "mask.png")
    forms = {
        "bits.png": mask.convert("1"),
        "opaque.png": mask.convert("RGBA"),
        "deep.png": Image.fromarray(np.asarray(mask).astype(np.uint16) * 257),
        "palette.gif": mask.convert("P"),
        "lossy.jpg": mask,
        "holes.png": as_holes(mask, photo()),
        "grey-holes.png": as_holes(mask, photo()).convert("LA"),
        "faint-edge.png": Image.merge("LA", [mask, mask.point(lambda level: 200 + level // 5)]),
        "larger.png": mask.resize((288, 192), Image.Resampling.NEAREST),
    }
    for name, form in forms.items():
        form.save(name)
        made = draw("--init-image", "photo.png", "--mask", name)
        np.testing.assert_array_equal(made, expected, name)


def test_a_mask_of_white_on_nothing_says_which_part_is_painted(minnow, words):
    Image.merge("LA", [oval_mask(), oval_mask()]).save("strokes.png")
    done = minnow(*words, "--init-image", "photo.png", "--mask", "strokes.png")
    assert "its transparent part is painted" in done.stderr


def test_outside_the_mask_the_latents_end_as_the_pictures(draw):
    ends = []
    for seed in (1, 2):
        draw(
            "--init-image", "photo.png", "--mask", "mask.png", "--seed", seed, "--dump-latents", "z"
        )
        ends.append(np.load("z.npy")[-1])
    painted = pixels("mask.png")[::16, ::16].ravel() > 0
    np.testing.assert_array_equal((ends[0] != ends[1]).any(axis=1), painted)


def test_a_strength_applies_to_any_schedule_and_goes_with_a_step_cache(minnow, words, draw):
    flags = ["--init-image", "photo.png", "--mask", "mask.png", "--image", "other.png"]
    np.testing.assert_array_equal(
        draw(*flags, "--sigmas", "1,0.7,0.3", "--strength", 0.5),
        draw(*flags, "--sigmas", "0.7,0.3", "--steps", 2),
    )
    for strength, skips in [(0.8, True), (0, False)]:
        cached = ["--steps", 20, "--step-cache", 9, "--strength", strength]
        assert bool(minnow.json(*words, *flags, *cached)["stats"]["skipped_steps"]) == skips


def test_references_and_their_order_matter(draw):
    orders = [["photo.png"], ["other.png"], ["photo.png", "other.png"], ["other.png", "photo.png"]]
    np.save("noise.npy", np.random.default_rng(0).standard_normal((1, 16, 64), np.float32))
    flags = ["--size", 64, "--latents", "noise.npy"]
    made = [draw(*flags, *(f"--image={name}" for name in names)) for names in orders]
    assert len({picture.tobytes() for picture in [*made, draw(*flags)]}) == 5
    assert draw("--image", "photo.png", "--image", "other.png", "--width", 64).shape == (96, 64, 4)


def test_an_edit_never_starts_from_the_noise_that_made_its_reference(draw):
    draw("--size", 64, "--seed", 7)
    keys = set()
    for _ in range(2):
        os.replace("out.png", "earlier.png")
        edited = draw("--image", "earlier.png", "--size", 64, "--seed", 7)
        keys.add(key := int(stored_settings("out.png")["images"][:8], 16))
        stream = np.random.default_rng(np.random.SeedSequence(7, spawn_key=[key]))
        np.save("noise.npy", stream.standard_normal((1, 16, 64), np.float32))
        given = draw("--image", "earlier.png", "--size", 64, "--latents", "noise.npy")
        np.testing.assert_array_equal(edited, given)
    assert len(keys) == 2


def test_a_reference_is_never_smaller_than_the_tower_takes(draw):
    small, least = (
        draw("--image=photo.png", "--size=32", f"--reference-size={n}") for n in (32, 64)
    )
    np.testing.assert_array_equal(small, least)


def test_a_slot_token_in_the_prompt_stays_text(minnow, words):
    flags = ["--image", "photo.png", "--size", 64, "--out", "out.png"]
    minnow("image", "<|vision_start|><|image_pad|>", *words[2:], *flags)
    assert pixels("out.png").std() > 10


def test_a_count_and_the_threads_change_no_picture(minnow, words, draw):
    flags = ["--init-image", "photo.png", "--image", "other.png"]
    minnow(*words, *flags, "--count", 2, "--threads", 2, "--out", "many.png")
    np.testing.assert_array_equal(pixels("many-2.png"), draw(*flags, "--seed", 1))


def test_resuming_gives_the_identical_file_and_only_for_the_same_pictures(minnow, words, tmp_path):
    np.save("noise.npy", np.random.default_rng(0).standard_normal((1, 96, 64), np.float32))
    words += ["--init-image", "photo.png", "--mask", "mask.png", "--image", "other.png"]
    words += ["--width", 192, "--height", 128, "--steps", 8, "--strength", 0.75]
    words += ["--latents", "noise.npy"]
    minnow(*words, "--out", "whole.png")
    stop_midway(minnow, words, signal.SIGKILL)
    words += ["--out", "out.png", "--resume"]
    ImageOps.mirror(oval_mask()).save("mirrored.png")
    for flags, name in [
        (["--init-image", "mask.png"], "init_image"),
        (["--mask", "mirrored.png"], "mask"),
        (["--strength", 0.5], "strength"),
        (["--image", "photo.png"], "images"),
    ]:
        assert f"another render: {name} was" in minnow(*words, *flags, expect=1).stderr
    assert len(minnow.json(*words)["stats"]["step_s"]) == 4
    assert (tmp_path / "out.png").read_bytes() == (tmp_path / "whole.png").read_bytes()


@pytest.mark.parametrize(
    ("flags", "code", "reason"),
    [
        ("--mask mask.png", 2, "--mask has no effect without --init-image"),
        ("--image photo.png --strength 0.5", 2, "--strength has no effect without --init-image"),
        ("--init-image photo.png --keep-unmasked", 2, "without --mask"),
        ("--init-image photo.png --steps 1", 1, "needs at least two"),
        ("--init-image photo.png --strength 1.5", 2, "from 0 to 1"),
        ("--init-image photo.png --strength nan", 2, "from 0 to 1"),
        ("--reference-size 64", 2, "without --image"),
        ("--image photo.png " * 11, 2, "at most 10"),
        ("--image photo.png --dump-embeds a", 2, "without --image"),
        ("--init-image absent.png", 1, "absent.png"),
        ("--image words.txt", 1, "words.txt"),
        ("--init-image cut.png", 1, "cut.png: the PNG picture is damaged"),
        ("--image thin.png", 1, "crop it"),
        ("--init-image other.png --mask mask.png", 1, "96 x 64 pixels and the picture 64 x 96"),
        ("--init-image photo.png --mask black.png", 1, "marks nothing"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(minnow, words, tmp_path, flags, code, reason):
    (tmp_path / "words.txt").write_text("No picture.")
    (tmp_path / "cut.png").write_bytes((tmp_path / "photo.png").read_bytes()[:4000])
    Image.new("L", (96, 64)).save("black.png")
    Image.new("L", (650, 10)).save("thin.png")
    before = set(os.listdir())
    assert reason in minnow(*words, *flags.split(), expect=code).stderr
    assert set(os.listdir()) == before


def test_a_bundle_that_lacks_a_network_says_how_to_get_it(minnow, words, editing_bundle, tmp_path):
    bundle = shutil.copytree(editing_bundle, tmp_path / "bundle")
    words += ["--model", bundle, "--size", 64]
    (bundle / "vision_config.json").write_text('{"table_side": "4"}')
    assert "vision_config.json" in minnow(*words, "--image", "photo.png", expect=1).stderr
    (bundle / "vision_encoder.mnn").unlink()
    message = minnow(*words, "--image", "photo.png", expect=1).stderr
    assert "no vision tower" in message and "minnow convert" in message
    minnow(*words, "--init-image", "photo.png")
    (bundle / "vae_encoder.mnn").unlink()
    assert "no vae_encoder.mnn" in minnow(*words, "--init-image", "photo.png", expect=1).stderr
    minnow(*words)


def test_the_tower_joins_a_conversion_that_has_none(minnow, editing_bundle, tmp_path):
    source = editing_bundle.with_name("source")
    home = {"MINNOW_HOME": str(tmp_path / "home")}
    edit = ["image", PROMPT, "--image", "photo.png", "--size", 64, "--steps", 1, "--model", source]
    minnow(*edit, "--out", "fresh.png", env=home)
    (stamp,) = (tmp_path / "home").rglob("source.stamp")
    for path in stamp.parent.glob("vision_*"):
        path.unlink()
    lines = stamp.read_text().splitlines(keepends=True)
    stamp.write_text("".join(line for line in lines if not line.startswith("vision_")))
    transformer = (stamp.parent / "dit.mnn.weight").stat().st_ino
    for _ in range(2):
        minnow(*edit, "--out", "completed.png", env=home)
    assert (stamp.parent / "dit.mnn.weight").stat().st_ino == transformer
    np.testing.assert_array_equal(pixels("completed.png"), pixels("fresh.png"))


def test_a_checkpoint_with_half_a_tower_converts_without_it(minnow, bin_dir, tmp_path):
    source = add_tower(write_pipeline(bin_dir, tmp_path / "source", dtype="F32"))
    path = source / "text_encoder" / "config.json"
    config = json.loads(path.read_text())
    config["vision_config"]["depth"] = 2
    path.write_text(json.dumps(config))
    message = minnow("convert", source, "--out", "bundle").stderr
    assert "no vision tower" in message and "blocks.1" in message
    assert not list((tmp_path / "bundle").glob("vision_*"))
    # The model is the same once its tower is whole, so no --force is needed.
    config["vision_config"]["depth"] = 1
    path.write_text(json.dumps(config))
    assert "vision_encoder.mnn" in minnow.json("convert", source, "--out", "bundle")["errors"]


def test_a_download_gets_the_encoder_that_it_lacks(minnow, editing_bundle, tmp_path):
    hub = MockHub()
    try:
        hub.publish("some/painter", {p.name: p.read_bytes() for p in editing_bundle.iterdir()})
        env = {"HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": hub.url}
        env |= dict.fromkeys(["HF_HUB_CACHE", "HF_HUB_OFFLINE", "QWEN_IMAGE_MNN_ENDPOINT"], "")
        words = ["image", PROMPT, "--model", "some/painter", "--size", 32, "--steps", 2]
        minnow(*words, env=env)
        (link,) = (tmp_path / "hf").rglob("snapshots/*/vae_encoder.mnn")
        link.resolve().unlink()
        link.unlink(missing_ok=True)
        hub.requests.clear()
        minnow(*words, env=env)
        words += ["--init-image", "photo.png"]
        assert "minnow pull" in minnow(*words, "--offline", env=env, expect=1).stderr
        assert hub.requests == []
        minnow(*words, env=env)
        assert link.exists()
    finally:
        hub.close()
