"""Checkpoints as trainers save them: stale flags, wrappers' names and tensors to spare."""

import json

import numpy as np
import pytest
from conversion import MODELS, PROMPT, continue_prompt, edit_json, files_of, relative_error
from numpy_model import NumpyModel
from safetensors.numpy import load_file, save_file
from tiny_image_checkpoint import write_transformer
from tiny_models import tiny_checkpoint

QUICK = ["--fast", "--threads", 1]


@pytest.fixture
def make(bin_dir, tmp_path):
    """In halves by default, which NumPy can edit."""
    return lambda name="source", dtype="F16", **settings: tiny_checkpoint(
        bin_dir, tmp_path / name, dtype=dtype, **settings
    )


def edit_tensors(folder, edit):
    (path,) = folder.glob("*.safetensors")
    save_file(edit(load_file(path)), path)


def rename(folder, change):
    edit_tensors(folder, lambda tensors: {change(name): t for name, t in tensors.items()})


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3", "qwen3_5"])
def test_a_stored_output_matrix_outranks_the_flag(minnow, make, tmp_path, family):
    source = make(family=family, tied=False, dtype="BF16")
    model = NumpyModel(source)
    text = ["--text", "-"]
    untied = minnow.json("eval", source, *text, stdin="Some words to score.")
    edit_json(source / "config.json", tie_word_embeddings=True)

    done = minnow("convert", source, "--out", tmp_path / "out", "--bits", 16)
    assert "'lm_head.weight' differs from the embeddings" in done.stderr
    reply, logits = continue_prompt(minnow, tmp_path / "out")
    assert relative_error(logits, model.logits(PROMPT + reply["ids"][:-1])[-4:]) < 2e-5
    assert minnow.json("eval", source, *text, stdin="Some words to score.") == untied


@pytest.mark.parametrize("kept", ["both", "both, one wider", "the output matrix"])
def test_equal_matrices_are_tied(minnow, make, tmp_path, kept):
    source = make()
    minnow("convert", source, "--out", tmp_path / "usual", *QUICK)

    def store(tensors):
        table = tensors["model.embed_tokens.weight"]
        if kept == "the output matrix":
            del tensors["model.embed_tokens.weight"]
        return tensors | {"lm_head.weight": table.astype("f4" if "wider" in kept else "f2")}

    edit_tensors(source, store)
    assert "warning" not in minnow("convert", source, "--out", tmp_path / "out", *QUICK).stderr
    assert files_of(tmp_path / "out") == files_of(tmp_path / "usual")


def test_a_tied_output_keeps_its_bias(minnow, make, tmp_path):
    source = make()
    plain = NumpyModel(source).logits(PROMPT)[-1:]
    bias = np.linspace(-3, 3, 320).astype("f2")
    edit_tensors(source, lambda tensors: tensors | {"lm_head.bias": bias})
    minnow("convert", source, "--out", tmp_path / "out", "--bits", 16)
    _, logits = continue_prompt(minnow, tmp_path / "out", tokens=1)
    assert relative_error(logits, plain + bias) < 2e-5


def test_no_trained_weight_is_left_out_unmentioned(minnow, make, tmp_path):
    source = make(family="qwen3_5", head=True)
    extra = ["v_head.summary.weight", "model.layers.0.mlp.up_proj.lora_A.weight"]
    names = [*extra, "model.rotary_emb.inv_freq"]
    edit_tensors(source, lambda tensors: tensors | {name: np.ones(4, "f2") for name in names})
    save_file({"lora": np.ones(4, "f2")}, source / "adapter_model.safetensors")
    messages = minnow("convert", source, "--out", tmp_path / "out", *QUICK).stderr
    assert all(name in messages for name in [*extra, "adapter_model.safetensors", "--mtp"])
    assert "inv_freq" not in messages


WRAPPERS = {
    "nested": lambda n: n.replace("language_model.", "language_model." * 3),
    "tower inside": lambda n: n.replace("model.visual.", "model.language_model.visual."),
    "head inside": lambda n: n.replace("mtp.", "model.language_model.mtp."),
    "older order": lambda n: (
        n.replace("model.language_model.", "language_model.model.")
        .replace("lm_head.", "language_model.lm_head.")
        .replace("model.visual.", "visual.")
    ),
    "peft": lambda n: "base_model.model." + n,
    "compiled layers": lambda n: "module." + n.replace("layers.1.", "layers.1._orig_mod."),
    "bare": lambda n: n.removeprefix("model.").removeprefix("language_model."),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrappers_names_give_the_same_bundle(minnow, make, tmp_path, wrapper):
    source = make(**MODELS["qwen3_5"], tied=False)
    minnow("convert", source, "--out", tmp_path / "usual", "--mtp", *QUICK)
    rename(source, WRAPPERS[wrapper])
    done = minnow("convert", source, "--out", tmp_path / "out", "--mtp", *QUICK)
    assert "warning" not in done.stderr
    assert files_of(tmp_path / "out") == files_of(tmp_path / "usual")


def test_an_image_models_wrapper_and_spare_tensors(minnow, tmp_path):
    source = write_transformer(tmp_path / "transformer")
    minnow("convert", source, "--out", tmp_path / "usual")
    rename(source, lambda name: "model.diffusion_model." + name)
    edit_tensors(source, lambda tensors: tensors | {"controlnet.weight": np.ones(4, "f4")})
    assert "controlnet.weight" in minnow("convert", source, "--out", tmp_path / "out").stderr
    assert files_of(tmp_path / "out") == files_of(tmp_path / "usual")


def test_names_that_do_not_fit_are_shown(minnow, make, tmp_path):
    def refusal(source):
        return minnow("convert", source, "--out", tmp_path / "out", *QUICK, expect=1).stderr

    foreign = make("foreign")
    rename(foreign, lambda name: name.replace("model.layers.", "transformer.h."))
    assert "'transformer.h.0.input_layernorm.weight'" in refusal(foreign).replace(".h.1.", ".h.0.")

    unmerged = make("unmerged")
    rename(unmerged, lambda name: "peft." + name.replace("q_proj.", "q_proj.base_layer."))
    assert "'peft.model.layers.0.self_attn.q_proj.base_layer.weight'" in refusal(unmerged)

    two = make("two")
    roles = ["student.", "teacher."]
    edit_tensors(two, lambda all_: {role + n: t for role in roles for n, t in all_.items()})
    assert all(role in refusal(two) for role in roles)


@pytest.mark.parametrize(
    ("scaling", "length"),
    [
        (None, 4096),
        ({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 2048}, 8192),
        ({"type": "yarn", "factor": 2.0}, 8192),
        ({"type": "linear", "factor": 4.0}, 4096),
    ],
)
def test_the_trained_length_is_in_the_bundle(minnow, make, tmp_path, scaling, length):
    source = make(config_patch={"max_position_embeddings": 4096, "rope_scaling": scaling})
    minnow("convert", source, "--out", tmp_path / "out", *QUICK)
    facts = json.loads((tmp_path / "out/llm_config.json").read_text())
    assert facts["max_position_embeddings"] == length
