"""Compares --rope-scaling with transformers, on a bundle that lacks its checkpoint's scaling."""

import numpy as np
import pytest
from tiny_models import tiny_bundle

THETA = 500000.0
SCALING = {
    "rope_type": "llama3",
    "rope_theta": THETA,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}


@pytest.mark.reference
def test_repaired_logits_match_transformers(minnow, bin_dir, tmp_path):
    import torch
    from transformers import LlamaForCausalLM

    bundle = tiny_bundle(
        bin_dir, tmp_path / "model", bits=16, dtype="F16", config_patch={"rope_theta": THETA}
    )
    ids = np.random.default_rng(1).integers(0, 280, 9000).tolist()
    model = LlamaForCausalLM.from_pretrained(
        f"{bundle}-checkpoint",
        dtype=torch.float32,
        rope_parameters=SCALING,
        max_position_embeddings=131072,
    )
    with torch.no_grad():
        wanted = model(torch.tensor([ids]), logits_to_keep=1).logits[0, -1].numpy()

    def error_and_warnings(*flags):
        path = tmp_path / "logits.npy"
        prompt = ["--prompt-ids", ",".join(map(str, ids)), "--max-tokens", 1]
        done = minnow("run", bundle, *prompt, "--precision", "high", "--logits", path, *flags)
        error = np.abs(np.load(path)[0] - wanted).max()
        return error, done.stderr.count("--rope-scaling llama3:32")

    error, warnings = error_and_warnings("--rope-scaling", "llama3:32")
    assert error < 0.001
    assert warnings == 0
    error, warnings = error_and_warnings()
    assert error > 0.01
    assert warnings == 1
