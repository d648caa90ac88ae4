"""Llama 3's RoPE scaling, which MNN's exporter drops, against models that have it."""

import numpy as np
import pytest
from numpy_model import NumpyModel, log_softmax
from serving import Server
from tiny_exports import tiny_converted, tiny_export
from tiny_models import patch_keys

PROMPT = np.random.default_rng(1).integers(0, 280, 400).tolist()
BASE = {"rope_theta": 500000.0}
LLAMA31 = {"token": "<|eom_id|>", "config_patch": BASE}
WIDE = {"width": 2048, "inner": 64, "layers": 1}

# The settings of each export, and the factor that its checkpoint has.
MODELS = {
    "llama-3.2": ({**LLAMA31, "tied": True}, 32),
    "llama-3.2-stored-apart": ({**LLAMA31, "tied": False, **WIDE}, 32),
    "llama-3.1": ({**LLAMA31, "tied": False}, 8),
    "llama-3.0": ({"config_patch": BASE, "tied": False}, None),
    "another-base": ({**LLAMA31, "config_patch": {"rope_theta": 5e6}}, None),
    "qwen": ({"family": "qwen2", "config_patch": BASE}, None),
}


def scaling(factor):
    turns = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    return {
        "rope_type": "llama3",
        "factor": factor,
        **turns,
        "original_max_position_embeddings": 8192,
    }


def checkpoint_of(bundle):
    return bundle.with_name(f"{bundle.name}-checkpoint")


@pytest.fixture(scope="module")
def exports(minnow, bin_dir, tmp_path_factory):
    """Each export has plain frequencies, and the checkpoint beside it has the model's own."""
    folder = tmp_path_factory.mktemp("exports")
    for name, (settings, factor) in MODELS.items():
        bundle = tiny_export(minnow, bin_dir, folder / name, **settings)
        if factor:
            patch_keys(checkpoint_of(bundle) / "config.json", rope_scaling=scaling(factor))
    return {name: folder / name for name in MODELS}


def last_logits(minnow, bundle, *flags, ids=PROMPT):
    path = bundle.parent / "logits.npy"
    prompt = ["--prompt-ids", ",".join(map(str, ids)), "--max-tokens", 1]
    done = minnow("run", bundle, *prompt, "--precision", "high", "--logits", path, *flags)
    assert "warning" not in done.stderr
    return np.load(path)[0]


def error_from_checkpoint(minnow, bundle, *flags):
    wanted = NumpyModel(checkpoint_of(bundle)).logits(PROMPT)[-1]
    return np.abs(last_logits(minnow, bundle, *flags) - wanted).max()


def served_scores(server, model, ids=PROMPT):
    """The log probabilities of the likeliest tokens after `ids`."""
    body = {"model": model, "prompt": ids, "max_tokens": 1, "temperature": 0, "logprobs": 5}
    response = server.post("/v1/completions", body)
    assert response.status == 200, response.text
    return sorted(response.json["choices"][0]["logprobs"]["top_logprobs"][0].values(), reverse=True)


@pytest.mark.parametrize("name", MODELS)
def test_the_default_is_the_models_own_scaling(minnow, exports, name):
    assert error_from_checkpoint(minnow, exports[name]) < 0.001
    factor = MODELS[name][1]
    listed = [f"restored Llama 3's RoPE scaling (llama3:{factor})"] if factor else []
    assert minnow.json("show", exports[name])["repairs"] == listed
    assert ("restored Llama" in minnow("show", exports[name]).stdout) == bool(factor)


@pytest.mark.parametrize("flags", [["--no-repairs"], ["--rope-scaling", "none"]])
def test_the_repair_can_be_turned_off(minnow, bin_dir, exports, tmp_path, flags):
    unscaled = tiny_converted(minnow, bin_dir, tmp_path / "model", **LLAMA31)
    stored = NumpyModel(checkpoint_of(unscaled)).logits(PROMPT)[-1]
    assert np.abs(last_logits(minnow, exports["llama-3.2"], *flags) - stored).max() < 0.001
    assert error_from_checkpoint(minnow, exports["llama-3.2"], *flags) > 0.01
    assert minnow.json("show", exports["llama-3.2"], *flags)["repairs"] == []


@pytest.mark.parametrize(
    ("make", "patch"),
    [(tiny_export, {"rope_scaling": scaling(8)}), (tiny_converted, {})],
    ids=["a newer export", "a checkpoint that has no scaling"],
)
def test_what_has_lost_nothing_is_left_alone(minnow, bin_dir, tmp_path, make, patch):
    settings = {**LLAMA31, "config_patch": BASE | patch}
    bundle = make(minnow, bin_dir, tmp_path / "model", **settings)
    assert error_from_checkpoint(minnow, bundle) < 0.001
    assert minnow.json("show", bundle)["repairs"] == []


def test_a_factor_is_refused_for_another_family(minnow, exports):
    refusal = minnow("run", exports["qwen"], "Hi", "--rope-scaling", "llama3:8", expect=1).stderr
    assert "--rope-scaling llama3 is for Llama 3, but this model's type is qwen2" in refusal


def test_a_servers_factor_spares_other_models(minnow, exports):
    names = ["llama-3.2", "qwen", "another-base"]
    flag = ["--rope-scaling", "llama3:4"]
    with Server(minnow, *(exports[name] for name in names), "--precision", "high", *flag) as server:
        for name in names:
            logits = last_logits(minnow, exports[name], *(flag if name == "llama-3.2" else []))
            best = log_softmax(logits).max()
            assert served_scores(server, name)[0] == pytest.approx(best, abs=1e-4), name
        assert "--rope-scaling leaves this model as it is" in server.log


def transformers_logits(bundle, ids):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(checkpoint_of(bundle), dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([ids]), logits_to_keep=1).logits[0, -1].numpy()


@pytest.mark.reference
def test_three_llamas_beside_a_qwen_match_transformers(minnow, exports):
    names = ["llama-3.2", "llama-3.1", "llama-3.0", "qwen"]
    with Server(minnow, *(exports[name] for name in names), "--precision", "high") as server:
        for name in names:
            wanted = np.sort(log_softmax(transformers_logits(exports[name], PROMPT)))[::-1]
            found = served_scores(server, name)
            # Tokens that are written alike share one entry.
            assert found[0] == pytest.approx(wanted[0], abs=0.001), name
            assert all(np.abs(wanted[:5] - score).min() < 0.001 for score in found), name


@pytest.mark.reference
def test_a_long_text_matches_transformers(minnow, exports):
    bundle = exports["llama-3.2"]
    ids = np.random.default_rng(1).integers(0, 280, 9000).tolist()
    wanted = transformers_logits(bundle, ids)
    assert np.abs(last_logits(minnow, bundle, ids=ids) - wanted).max() < 0.001
    assert np.abs(last_logits(minnow, bundle, "--no-repairs", ids=ids) - wanted).max() > 0.01
