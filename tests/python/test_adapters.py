"""`--lora`, `--fast`, `--sigmas` and `--step-cache`, in the command and the server."""

import base64
import io
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from mock_hub import MockHub
from picture_files import pixels, psnr, relative_error, stored_settings
from safetensors.numpy import save_file
from serving import Server
from test_image_command import stop_midway
from test_image_command_conformance import Case
from tiny_adapters import (
    ENDINGS,
    adapter_tensors,
    copy_checkpoint,
    merged_checkpoint,
    random_pairs,
    write_adapter,
)
from tiny_image_checkpoint import write_pipeline

LIGHTNING = "lightx2v/Qwen-Image-2.1-Lightning"
STANDARD = "pytorch_lora_weights.safetensors"
GENERATIONS = "/v1/images/generations"
QUERY = "transformer_blocks.0.attn.to_q"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def source(bin_dir, tmp_path_factory):
    return write_pipeline(bin_dir, tmp_path_factory.mktemp("adapted") / "source")


@pytest.fixture(scope="module")
def bundle(minnow, source):
    minnow("convert", source, "--out", source.with_name("bundle"), "--bits", 16)
    return source.with_name("bundle")


@pytest.fixture(scope="module")
def pairs(source):
    return random_pairs(source)


@pytest.fixture(scope="module")
def adapter(source, pairs):
    return write_adapter(source.with_name("style.safetensors"), pairs)


@pytest.fixture(scope="module")
def words(bundle):
    return ["image", "a fox", "--model", bundle, "--size", 64, "--threads", 1, "-o", "out.png"]


@pytest.fixture(scope="module")
def latents(minnow, words):
    """After each step."""

    def run(*flags, **options):
        minnow(*words, "--precision", "high", "--dump-latents", "z.npy", *flags, **options)
        return np.load("z.npy")

    return run


@pytest.fixture
def hub(tmp_path):
    mock = MockHub()
    mock.env = mock.environment(tmp_path / "user")
    yield mock
    mock.close()


def shifted(sigmas, latent_pixels):
    shift = np.exp(0.5 + 0.4 * (latent_pixels - 256) / (8192 - 256))
    return shift / (shift + 1 / np.array(sigmas) - 1)


def stored_sigmas(file="out.png"):
    return np.array(stored_settings(file)["sigmas"].split(","), float)


def test_two_adapters_on_every_layer_match_the_merged_checkpoint(
    minnow, latents, source, pairs, adapter
):
    other = random_pairs(source, seed=1, rank=7, only="attn")
    write_adapter("other.safetensors", other)
    merged = merged_checkpoint(source, Path("merged"), (pairs, 0.75), (other, -1.5))
    expected = latents("--steps", 2, "--model", merged, "--quant", "fp16")
    assert relative_error(latents("--steps", 2), expected) > 0.1
    flags = ["--steps", 2, "--lora", f"{adapter}:0.75", "--lora", "other.safetensors:-1.5"]
    # Each bundle rounds its own weights to halves.
    assert relative_error(latents(*flags), expected) < 3e-3
    assert relative_error(latents(*flags, "--no-fusion"), expected) < 3e-3


@pytest.mark.parametrize(("variant", "least"), [("fp16", 45), ("alt", 45), ("int8", 38)])
def test_an_adapter_on_mnns_export_matches_the_merged_checkpoint(
    minnow, shared, tmp_path, variant, least
):
    checkpoint = shared / "images/qwen-image-tiny-hf"
    pairs = random_pairs(checkpoint, only="blocks")
    merged = merged_checkpoint(checkpoint, Path("merged"), (pairs, 1))
    flags = ["image", "a fox", "--size", 64, "--steps", 3, "--precision", "high"]
    minnow(*flags, "--model", merged, "--quant", "fp16", "-o", "merged.png")
    flags += ["--model", Case(shared, variant, tmp_path).bundle]
    minnow(*flags, "-o", "base.png")
    minnow(*flags, "--lora", write_adapter("a.safetensors", pairs), "-o", "adapted.png")
    assert psnr(pixels("base.png"), pixels("merged.png")) < 25
    assert psnr(pixels("adapted.png"), pixels("merged.png")) >= least


@pytest.mark.parametrize("variant", ["fp16", "alt"])
def test_every_layer_of_mnns_export_is_found(minnow, shared, tmp_path, variant):
    """The export's frequencies of time are truncated, and an update to the layers that read them
    magnifies that. Near a noise level of 0 they do not matter."""
    checkpoint = shared / "images/qwen-image-tiny-hf"
    pairs = random_pairs(checkpoint)
    noise = np.random.default_rng(0).standard_normal((16, 64), dtype=np.float32)

    def change(*flags):
        words = ["image", "a fox", "--size", 64, "--sigmas", 0.001, "--precision", "high"]
        minnow(*words, *flags, "--dump-latents", "z", "-o", "out.png")
        return np.load("z.npy")[0] - noise

    merged = merged_checkpoint(checkpoint, Path("merged"), (pairs, 1))
    expected = change("--model", merged, "--quant", "fp16")
    export = ["--model", Case(shared, variant, tmp_path).bundle]
    assert relative_error(change(*export), expected) > 0.2
    adapted = change(*export, "--lora", write_adapter("a.safetensors", pairs))
    # What is left is of the size of the export's truncation of the attention's scale.
    assert relative_error(adapted, expected) < 5e-3


def test_an_adapter_keeps_its_effect_beside_int4_weights(minnow, shared):
    """The update is a tenth of a level, and int4 is far from the checkpoint. So this compares what
    the update changes in one step."""
    images = shared / "images"
    pairs = random_pairs(images / "qwen-image-tiny-hf", size=0.01, only="blocks")
    write_adapter("a.safetensors", pairs)

    def change(variant):
        flags = ["image", "a fox", "--model", images / f"qwen-image-tiny-{variant}", "--size", 64]
        flags += ["--steps", 1, "--precision", "high", "-o", "out.png"]
        minnow(*flags, "--dump-latents", "base")
        minnow(*flags, "--dump-latents", "adapted", "--lora", "a.safetensors")
        return (np.load("adapted.npy") - np.load("base.npy")).ravel()

    assert np.corrcoef(change("int4"), change("fp16"))[0, 1] > 0.5


def test_every_naming_and_alpha_convention(latents, pairs, adapter):
    expected = latents("--steps", 1, "--lora", f"{adapter}:2")

    def check(path, strength=""):
        actual = latents("--steps", 1, "--lora", f"{path}{strength}")
        assert relative_error(actual, expected) < 1e-5

    file = "a.safetensors"
    prefixes = ["", "base_model.model.", "transformer.", "diffusion_model.", ""]
    for style, prefix in zip(ENDINGS, prefixes, strict=True):
        check(write_adapter(file, pairs, style=style, prefix=prefix), ":2")
    for alpha in (np.float16(8), np.float64(8), np.int64(8)):
        check(write_adapter(file, pairs, style="comfy", alpha=alpha))
    flat = {module.replace(".", "_"): pair for module, pair in pairs.items()}
    check(write_adapter(file, flat, style="comfy", prefix="lora_unet_", alpha=2.0), ":4")
    check(write_adapter(file, pairs, {"lora_alpha": 8, "r": 4}))
    check(write_adapter(file, pairs, {"lora_alpha": 4, "r": 4, "use_rslora": True}))
    doubled = {name: (a, b * 2 if name.endswith("to_q") else b) for name, (a, b) in pairs.items()}
    check(write_adapter(file, doubled, {"lora_alpha": 8, "alpha_pattern": {"attn.to_q": 4}}))
    os.mkdir("peft")
    write_adapter("peft/adapter_model.safetensors", pairs, prefix="base_model.model.")
    Path("peft/adapter_config.json").write_text('{"r": 4, "lora_alpha": 8}')
    check("peft")


def test_halves_and_comfyuis_joined_mlp(latents, pairs):
    gate, up, both = (
        f"transformer_blocks.1.img_mlp.{n}" for n in ("gate_layer", "proj", "gate_up")
    )
    down, first, second = (m.astype("f2") for m in (*pairs[gate], pairs[up][1]))
    apart = {gate: (down.astype("f4"), first.astype("f4")), up: (down, second)}
    expected = latents("--steps", 1, "--lora", write_adapter("a.safetensors", apart))
    joined = write_adapter("b.safetensors", {both: (down, np.vstack([first, second]))})
    assert relative_error(latents("--steps", 1, "--lora", joined), expected) < 1e-6
    assert relative_error(latents("--steps", 1), expected) > 1e-3


def ones(*shape):
    return np.ones(shape, "f4")


def pair_for(module, inputs=256, outputs=256):
    return adapter_tensors({module: (ones(2, inputs), ones(outputs, 2))}, prefix="")


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (pair_for("transformer_blocks.2.attn.to_q"), r"blocks\.2\.attn\.to_q.* finds no layer"),
        (pair_for("transformer_blocks.0.attn.add_k_proj"), "add_k_proj.* finds no layer"),
        (pair_for("text_encoder.img_in", 64), "text_encoder.* finds no layer"),
        (pair_for("proj_out", 256, 32), "32 x 256, but the layer's is 64 x 256"),
        (pair_for("transformer." + QUERY), "mean the same"),
        ({"img_in.lora_A.weight": ones(2, 64)}, "img_in.lora_A.weight' lacks its up"),
        ({"img_in.alpha": ones()}, "img_in.alpha' lacks its down"),
        ({QUERY + ".lora_B.weight": ones(256, 3)}, r"is \[256, 3\]"),
        ({QUERY + ".alpha": ones(2)}, "not one number"),
        ({QUERY + ".alpha": np.array(np.nan)}, "not a finite number"),
        ({QUERY + ".dora_scale": ones(256)}, "dora_scale' is no part"),
        ({"proj_out.weight": ones(4, 64, 256)}, "proj_out.weight' is no part"),
    ],
)
def test_no_tensor_is_skipped(minnow, words, extra, reason):
    save_file(pair_for(QUERY) | extra, "bad.safetensors")
    done = minnow(*words, "--lora", "bad.safetensors:0", expect=1)
    assert re.search("bad.safetensors: .*" + reason, done.stderr)
    assert os.listdir() == ["bad.safetensors"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--fast", 3], "2, 4, 5, 6, 7, 8"),
        (["--fast", "--steps", 40], "--fast gives 4 steps"),
        (["--fast", "--step-cache", 0.1], "for the base model"),
        (["--sigmas", "1,0.5", "--steps", 3], "--sigmas gives 2 steps"),
        (["--sigmas", "0.5,1"], "must fall"),
        (["--sigmas", "0"], "above 0"),
        (["--sigmas", "1,,0.5"], "expected a number"),
        (["--sigmas", "14.6,1"], "from 0 to 1"),
        (["--step-cache", "nan"], "expected a number"),
        (["--lora", "a:nan"], "strength"),
        (["--lora", ":1"], "empty"),
        (["--lora", "a"] * 17, "limit is 16"),
        (["--size", "64x"], "expected a whole number"),
        (["--cfg-scale", 4], "--cfg-scale above 1"),
    ],
)
def test_wrong_usage(minnow, words, hub, flags, reason):
    assert reason in minnow(*words, *flags, env=hub.env, expect=2).stderr
    assert hub.requests == []


def test_the_habits_of_other_tools(minnow, words):
    words = [*words, "--steps", 1, "--negative-prompt", "blur"]
    seed = minnow.json(*words, "--size", "96x32", "--seed", "random", "--cfg-scale", 2)["seed"]
    picture = pixels("out.png")
    minnow(*words, "--width", 96, "--height", 32, "--seed", seed, "--true-cfg-scale", 2)
    np.testing.assert_array_equal(pixels("out.png"), picture)
    assert minnow.json(*words, "--seed", "random", "--cfg-scale", 2)["seed"] != seed


def test_sigmas_are_taken_as_they_are(latents):
    noise = np.random.default_rng(0).standard_normal((16, 64), dtype=np.float32)
    whole = latents("--steps", 1)[0]
    steps = latents("--sigmas", "1, 0.25, 0")
    assert len(steps) == 2
    np.testing.assert_allclose(steps[0], noise + 0.75 * (whole - noise), atol=1e-5)
    assert stored_settings("out.png")["sigmas"] == "1,0.25"


def test_fast_fetches_one_file_and_uses_its_schedule(minnow, latents, bundle, adapter, hub):
    assert "offline" in refusal(minnow, bundle, hub, "--fast", "--offline")
    hub.publish(LIGHTNING, {STANDARD: adapter.read_bytes(), "big.safetensors": bytes(20_000)})
    fast = latents("--fast", env=hub.env)
    assert set(hub.sent) == {STANDARD}
    sigmas = shifted([1, 0.75, 0.5, 0.25], 16)
    np.testing.assert_allclose(stored_sigmas(), sigmas, rtol=1e-6)
    by_hand = latents("--lora", adapter, "--sigmas", ",".join(map(str, sigmas)))
    assert relative_error(fast, by_hand) < 1e-3
    for same in (adapter, LIGHTNING):  # It is not applied twice.
        np.testing.assert_array_equal(latents("--fast", "--lora", same, env=hub.env), fast)

    hub.requests.clear()
    flags = ["--model", bundle, "--size", 32, "-o", "out.png"]
    assert len(minnow.json("image", "--fast", "a fox", *flags, env=hub.env)["stats"]["step_s"]) == 4
    assert hub.requests == []
    hub.publish("linoyts/Qwen-Image-2.1-DMD2-2steps", {STANDARD: adapter.read_bytes()})
    minnow("image", "--fast", 2, "a fox", *flags, env=hub.env)
    assert stored_settings("out.png")["sigmas"] == "1,0.5"


def refusal(minnow, bundle, hub, *flags):
    return minnow("image", "a", "--model", bundle, *flags, env=hub.env, expect=1).stderr


def test_adapters_by_hub_name(minnow, latents, bundle, adapter, hub):
    data = adapter.read_bytes()
    hub.publish("a/one", {"x.safetensors": data, "README.md": b"Hello"})
    hub.publish("a/two", {"x.safetensors": b"", "v2/y.safetensors": data})
    hub.publish(
        "a/peft", {"adapter_model.safetensors": data, "adapter_config.json": b'{"lora_alpha": 2}'}
    )
    hub.publish("a/whole", {"diffusion_pytorch_model.safetensors": data})
    expected = latents("--steps", 1, "--lora", f"{adapter}:0.5")
    for name in ["a/one:0.5", "a/two@main/v2/y.safetensors:0.5", "a/peft"]:
        np.testing.assert_array_equal(latents("--steps", 1, "--lora", name, env=hub.env), expected)
    assert "v2/y.safetensors, x.safetensors" in refusal(minnow, bundle, hub, "--lora", "a/two")
    assert "whole model" in refusal(minnow, bundle, hub, "--lora", "a/whole")

    hub.requests.clear()
    os.mkdir("loras")
    for typo in ["x.safetensors", "lora/x.safetensors", "loras/x", "loras/v2/x.safetensors"]:
        assert "no such file" in refusal(minnow, bundle, hub, "--lora", typo)
    assert hub.requests == []


def test_a_distilled_checkpoint_keeps_its_schedule(minnow, words, latents, source):
    turbo = copy_checkpoint(source, Path("turbo"))
    (turbo / "model_index.json").write_text('{"sample_sigmas": [1, 0.875, 0.5]}')
    first_use = ["--model", turbo, "--quant", "fp16"]
    np.testing.assert_array_equal(latents(*first_use), latents("--sigmas", "1,0.875,0.5"))
    assert "distilled to 3 steps" in minnow(*words, *first_use, "--steps", 40).stderr
    assert "base model" in minnow(*words, *first_use, "--step-cache", 0.1, expect=1).stderr

    (turbo / "scheduler").mkdir()
    scheduler = {"use_dynamic_shifting": True, "max_shift": 0.9, "max_image_seq_len": 8192}
    (turbo / "scheduler/scheduler_config.json").write_text(json.dumps(scheduler))
    minnow(*words, *first_use)
    np.testing.assert_allclose(stored_sigmas(), shifted([1, 0.875, 0.5], 16), rtol=1e-6)

    minnow("convert", source, "--out", "bundle", "--bits", 16)
    (turbo / "transformer/sampling_config.json").write_text('{"sample_sigmas": [1, 0.25]}')
    minnow("convert", turbo / "transformer", "--out", "bundle", "--bits", 16)
    minnow("convert", source / "vae", "--out", "bundle")
    minnow(*words, "--model", "bundle")
    assert stored_settings("out.png")["sigmas"] == "1,0.25"
    minnow("convert", source / "transformer", "--out", "bundle", "--bits", 16)
    minnow(*words, "--model", "bundle", "--steps", 1)
    assert "sigmas" not in stored_settings("out.png")


@pytest.mark.parametrize("extra", [[], ["--no-fusion"], ["--neg", "blur", "--cfg-scale", 2]])
def test_the_step_cache_skips_only_what_changes_little(minnow, words, adapter, extra):
    def draw(*flags):
        stats = minnow.json(*words, "--steps", 20, "--lora", adapter, *extra, *flags)["stats"]
        return stats["skipped_steps"], pixels("out.png")

    (none, plain), (strict, same), (most, rough) = (
        draw("--step-cache", threshold) for threshold in (0, 1e-9, 1000)
    )
    # Of steps 2 to 16, two in every three.
    assert (none, strict, most) == (0, 0, 10)
    np.testing.assert_array_equal(same, plain)
    assert 15 < psnr(rough, plain) < 90


@pytest.mark.parametrize("dump", [[], ["--dump-latents", "z"]])
def test_resuming_needs_the_same_adapter_and_schedule(minnow, bundle, source, adapter, dump):
    base = ["image", "a fox", "--model", bundle, "--size", 160, "--seed", "random", *dump]
    sigmas = ["--sigmas", "1,0.9,0.8,0.7,0.6,0.5,0.4,0.3,0.2,0.1"]
    words = [*base, *sigmas, "--step-cache", 1000, "--lora", adapter]
    # Steps 1 and 2 are skipped, so the render can go on from before step 3 at first.
    assert stop_midway(minnow, words, signal.SIGINT, reached=(0, 3))[0] == 130

    other = write_adapter("style.safetensors", random_pairs(source, seed=1))
    resume = ["-o", "out.png", "--resume"]
    for changed, name in [
        ([*words[:-1], other], "lora"),
        ([*words[:-1], f"{adapter}:0.5"], "lora"),
        (words[:-2], "lora"),
        ([*words, "--sigmas", sigmas[1].replace("0.9", "0.95")], "sigmas"),
        ([*words, "--step-cache", 0], "step_cache"),
    ]:
        assert f"another render: {name} was" in minnow(*changed, *resume, expect=1).stderr
    Path("copy.safetensors").write_bytes(adapter.read_bytes())
    result = minnow.json(*words[:-1], "copy.safetensors", *resume)
    assert len(result["stats"]["step_s"]) == 7
    dumped = [np.load("z.npy") for _ in dump[:1]]
    minnow(*words, "--seed", result["seed"], "-o", "whole.png")
    assert Path("out.png").read_bytes() == Path("whole.png").read_bytes()
    np.testing.assert_array_equal(dumped, [np.load("z.npy") for _ in dump[:1]])


def test_only_a_long_render_states_its_time_before_it_starts(minnow, words):
    assert "Expected time" not in minnow(*words, "--steps", 2).stderr
    command = [minnow.binary, *map(str, words), "--size", "2048", "--steps", "1000"]
    with subprocess.Popen(command, env=minnow.env, stderr=subprocess.PIPE, text=True) as process:
        line = process.stderr.readline()
        process.kill()
    assert re.fullmatch(
        r"Expected time: about .* for 1000 steps; --fast would take .* for 4\n", line
    )


def served_picture(server, **fields):
    response = server.post(GENERATIONS, {"prompt": "a fox", "size": "64x64", "seed": 0, **fields})
    assert response.status == 200, response.text
    return pixels(io.BytesIO(base64.b64decode(response.json["data"][0]["b64_json"])))


def test_the_server_applies_what_it_was_started_with(minnow, words, bundle, source, adapter, hub):
    hub.publish(LIGHTNING, {STANDARD: adapter.read_bytes()})
    ink = write_adapter("ink.safetensors", random_pairs(source, seed=2))
    given = ["--fast", "--lora", f"{adapter}:0.5", "--lora", f"{ink}:0"]
    with Server(minnow, bundle, *given, env=hub.env) as server:
        for fields, flags in [
            ({}, given),
            ({"steps": 2, "lora": []}, ["--steps", 2]),
            ({"lora": "ink", "fast": True}, ["--fast", "--lora", ink]),
            (
                {"lora": [{"name": "style", "strength": 2}, "ink:-1"], "sigmas": [1, 0.3]},
                ["--lora", f"{adapter}:2", "--lora", f"{ink}:-1", "--sigmas", "1,0.3"],
            ),
            ({"sigmas": [1, 0.8, 0.5, 0.2]}, [*given, "--sigmas", "1,0.8,0.5,0.2"]),
            ({"step_cache": 9, "steps": 5}, [*given[1:], "--step-cache", 9, "--steps", 5]),
        ]:
            minnow(*words, *flags, env=hub.env)
            np.testing.assert_array_equal(served_picture(server, **fields), pixels("out.png"))


def test_a_client_can_open_no_file_and_start_no_download(minnow, bundle, adapter, hub):
    for name in (LIGHTNING, "a/one"):
        hub.publish(name, {STANDARD: adapter.read_bytes()})
    with Server(minnow, bundle, env=hub.env) as server:
        for fields, reason in [
            ({"lora": str(adapter)}, "opens no file"),
            ({"lora": [{"name": "a/one"}]}, "opens no file"),
            ({"lora": [{"name": "a", "scale": 2}]}, "only a 'name'"),
            ({"fast": True}, "--fast 4"),
            ({"fast": "yes"}, "'fast' must be"),
            ({"sigmas": [0.5, 1]}, "must fall"),
            ({"step_cache": -1}, "at least 0"),
        ]:
            response = server.post(GENERATIONS, {"prompt": "a", "size": "32x32", **fields})
            assert (response.status, reason in response.error) == (400, True), response.text
    assert hub.requests == []


def test_the_server_refuses_an_adapter_that_fits_no_model(minnow, bundle, text_bundle, adapter):
    save_file(pair_for("nothing"), "bad.safetensors")
    serve = ["serve", "--port", 0]
    assert "no layer" in minnow(*serve, bundle, "--lora", "bad.safetensors", expect=1).stderr
    assert "image model" in minnow(*serve, text_bundle, "--lora", adapter, expect=1).stderr
