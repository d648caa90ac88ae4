"""`minnow convert`: its bundles against a NumPy model of the checkpoint, and against MNN itself."""

import json

import numpy as np
import pytest
from conversion import (
    LLAMA3_ROPE,
    MODELS,
    PROMPT,
    continue_prompt,
    draw_triangle,
    edit_json,
    mnn_logits,
    relative_error,
    run_exactly,
)
from numpy_model import NumpyModel
from tiny_models import tiny_checkpoint


@pytest.fixture
def make(bin_dir, tmp_path):
    return lambda name="source", **settings: tiny_checkpoint(bin_dir, tmp_path / name, **settings)


@pytest.fixture
def convert(minnow, tmp_path):
    def run(source, *flags, name="bundle"):
        minnow("convert", source, "--out", tmp_path / name, "--threads", 1, *flags)
        return tmp_path / name

    return run


def error_from(source, reply, logits):
    expected = NumpyModel(source).logits(PROMPT + reply["ids"][:-1])[len(PROMPT) - 1 :]
    return relative_error(logits, expected)


@pytest.mark.parametrize("model", MODELS)
def test_sixteen_bits_give_the_checkpoints_logits(minnow, make, convert, model):
    source = make(**MODELS[model])
    bound = 3e-3 if MODELS[model].get("dtype") == "F32" else 2e-5  # The others fit in halves.
    assert error_from(source, *continue_prompt(minnow, convert(source, "--bits", 16))) < bound


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("bits", [4, 8])
def test_quantised_bundles_stay_close_and_run_in_mnn(minnow, make, convert, model, bits):
    source = make(**MODELS[model])
    bundle = convert(source, "--quant_bit", bits, "--quant_block", 16)
    reply, logits = continue_prompt(minnow, bundle, tokens=60)
    assert relative_error(mnn_logits(bundle, PROMPT, reply["ids"][:3]), logits[:4]) < 1e-3

    # How far rounding moves a random model's logits varies widely, so plain rounding is the scale.
    ids = PROMPT + reply["ids"][:-1]
    exact = NumpyModel(source).logits(ids)[-60:]
    nearest = NumpyModel(source).rounded(bits, 16).logits(ids)[-60:]
    assert np.linalg.norm(logits - exact) < 1.25 * np.linalg.norm(nearest - exact)


@pytest.mark.parametrize(
    "flags",
    [
        *(f"--bits {bits}" for bits in (2, 3, 4, 5, 6, 7, 8, 16)),
        "--scales fp16",
        "--scales fp16 --bits 8 --block 0",
        "--block 48",
    ],
)
def test_mnn_reads_every_format(minnow, make, convert, flags):
    bundle = convert(make(width=192, family="qwen2"), "--fast", *flags.split())
    reply, logits = continue_prompt(minnow, bundle)
    assert relative_error(mnn_logits(bundle, PROMPT, reply["ids"][:-1]), logits) < 1e-3
    # MNN's default keeps the weights packed, and rounds the activations.
    assert relative_error(mnn_logits(bundle, PROMPT, reply["ids"][:-1], "low"), logits) < 0.1


def test_mnn_reads_a_vocabulary_beyond_sixteen_bits(minnow, make, convert):
    bundle = convert(make(vocabulary=66000, width=32, layers=1), "--fast")
    _, logits = run_exactly(minnow, bundle, "--prompt-ids", "5,65999", tokens=1)
    assert relative_error(mnn_logits(bundle, [5, 65999]), logits) < 1e-3


def test_mnn_sees_a_picture_alike(minnow, make, convert, tmp_path):
    bundle = convert(make(**MODELS["qwen3_5"]), "--fast", "--mtp")
    picture = draw_triangle(tmp_path / "triangle.png", 256, 256)
    reply, logits = run_exactly(minnow, bundle, "What is it?", "--image", picture, tokens=1)
    marker = "<|vision_start|><|image_pad|><|vision_end|>"
    prompt = reply["prompt_text"].replace(marker, f"<img>{picture}<hw>256,256</hw></img>")
    assert relative_error(mnn_logits(bundle, prompt), logits) < 1e-3


def test_rope_scaling_flag_restores_what_an_export_dropped(minnow, make, convert):
    rope = {**LLAMA3_ROPE, "factor": 32.0, "original_max_position_embeddings": 8192}
    plain = convert(make(config_patch={"rope_theta": 5e5}), "--bits", 16)
    scaled = make("scaled", config_patch={"rope_theta": 5e5, "rope_scaling": rope})
    assert error_from(scaled, *continue_prompt(minnow, plain, "--rope-scaling", "llama3:32")) < 2e-5
    assert error_from(scaled, *continue_prompt(minnow, plain)) > 1e-3


def test_stop_ids_of_the_generation_config_end_a_reply(minnow, make, convert):
    source = make(tied=False)
    ids = continue_prompt(minnow, convert(source, "--fast"), tokens=12)[0]["ids"]
    end = next(i for i in range(2, 12) if ids[i] not in ids[:i])
    edit_json(source / "generation_config.json", eos_token_id=[5, ids[end], 11])
    flags = ["--prompt-ids", ",".join(map(str, PROMPT)), "--precision", "high"]
    reply = minnow.json("run", convert(source, "--fast"), *flags)
    assert reply["finish_reason"] == "stop"
    assert reply["ids"] in (ids[:end], ids[: end + 1])


def test_chat_settings_come_from_any_of_their_files(minnow, make, convert):
    source = make()

    def prompt():
        return run_exactly(minnow, convert(source, "--fast"), "Hi", tokens=1)[0]["prompt_text"]

    named = [{"name": "rag", "template": "no"}, {"name": "default", "template": "A{{ bos_token }}"}]
    bos = {"content": "<|end_of_text|>"}
    edit_json(source / "tokenizer_config.json", chat_template=named, bos_token=bos)
    assert prompt() == "A<|end_of_text|>"
    (source / "chat_template.jinja").write_bytes(b"B\r\n{{ messages[0].content }}{{ eos_token }}")
    assert prompt() == "B\nHi<|eot_id|>"


def test_sampling_defaults_are_kept(make, convert):
    source = make()
    wanted = {"temperature": 0.6, "top_k": 20, "top_p": 0.95, "repetition_penalty": 1.05}
    edit_json(source / "generation_config.json", do_sample=True, **wanted)
    config = json.loads((convert(source, "--fast") / "config.json").read_text())
    assert [config[key] for key in ("temperature", "topK", "topP", "penalty")] == [*wanted.values()]
    assert config["mixed_samplers"] == ["penalty", "topK", "topP", "temperature"]


def test_the_image_processors_settings_are_kept(make, convert):
    source = make(**MODELS["qwen3_5"])
    processor = {"image_mean": [0.2, 0.4, 1], "image_std": 0.25, "size": {"shortest_edge": 4096}}
    (source / "preprocessor_config.json").write_text(json.dumps({**processor, "max_pixels": 9000}))
    config = json.loads((convert(source, "--fast") / "llm_config.json").read_text())
    assert config["image_mean"] == pytest.approx([51, 102, 255])
    assert config["image_norm"] == pytest.approx([4 / 255] * 3)
    assert (config["image_min_pixels"], config["image_max_pixels"]) == (4096, 9000)


def test_a_head_left_in_the_folder_is_pointed_out(minnow, make, tmp_path):
    words = ["convert", make(family="qwen3_5", head=True), "--fast", "--out", tmp_path / "out"]
    assert "was there before" not in minnow(*words, "--mtp").stderr
    assert "mtp-v32k.mnn was there before" in minnow(*words).stderr


def test_head_vocabulary_from_a_list_or_a_text(minnow, make, convert, tmp_path):
    source = make(family="qwen3_5", head=True)

    def vocabulary(name, contents):
        (tmp_path / name).write_bytes(contents)
        head = convert(source, "--fast", "--mtp-only", "--mtp-vocab", tmp_path / name)
        names = sorted(path.name for path in head.iterdir())
        assert names == ["mtp-v32k.mnn", "mtp-v32k.mnn.vocab", "mtp-v32k.mnn.weight"]
        return np.fromfile(head / names[1], "<i4").tolist()

    assert vocabulary("ids.json", "[9, 300, 2, 9]\r\n".encode("utf-16")) == [9, 300, 2]
    from_text = vocabulary("notes.txt", b"[1] zq")
    assert [token for token in from_text if token < 288] == sorted(b"[1] zq")
    assert 290 in from_text  # <|im_end|>
    for bad in ("[1, 320]", "[1, 2.5]", "[]", "[1 2]"):
        (tmp_path / "bad").write_text(bad)
        flags = ["--out", tmp_path / "none", "--mtp", "--mtp-vocab", tmp_path / "bad"]
        assert "bad" in minnow("convert", source, *flags, expect=None).stderr
        assert not (tmp_path / "none").exists()


def test_a_converted_head_drafts_as_well_as_the_exported_one(minnow, convert, shared, tmp_path):
    exported = shared / "bundles" / "qwen35-mtp-tiny"
    (tmp_path / "bundle").mkdir()
    for path in exported.iterdir():
        if not path.name.startswith("mtp"):
            (tmp_path / "bundle" / path.name).symlink_to(path)
    ids = np.fromfile(exported / "mtp-v32k.mnn.vocab", "<i4").tolist()
    (tmp_path / "ids.json").write_text(json.dumps(ids))
    source = shared / "bundles" / "qwen35-mtp-tiny-hf"
    bundle = convert(source, "--mtp-only", "--mtp-vocab", tmp_path / "ids.json")

    cases = json.loads((exported / "expected.json").read_text())["cases"]
    ours = []
    for case in cases:
        flags = ["--prompt-ids", ",".join(map(str, case["prompt_ids"])), "--draft", "mtp"]
        reply, _ = run_exactly(minnow, bundle, *flags, "--draft-depth", 1, tokens=64)
        assert reply["ids"] == case["greedy_ids"]
        ours.append(reply["stats"])

    def acceptance(runs):
        return sum(run["accepted"] for run in runs) / sum(run["drafted"] for run in runs)

    assert acceptance(ours) == pytest.approx(acceptance(cases), abs=0.05)
