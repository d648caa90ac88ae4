"""`minnow eval` against a NumPy model."""

import numpy as np
import pytest
from numpy_model import NumpyModel, log_softmax
from tiny_models import tiny_bundle, tiny_checkpoint

TEXT = "The café by the harbour opens at seven, and it is full of sailors by eight.\n" * 3
LLAMA_BOS = 288


@pytest.fixture
def text_file(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    return tmp_path / "text.txt"


def encode(checkpoint):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    return tokenizer.encode(TEXT, add_special_tokens=False).ids


def predictions(checkpoint, windows):
    model = NumpyModel(checkpoint)
    return np.concatenate([log_softmax(model.logits(window[:-1])) for window in windows])


def perplexity(predicted, targets):
    return np.exp(-predicted[np.arange(len(targets)), targets].mean())


@pytest.mark.parametrize("family", ["llama", "qwen3_5"])
def test_perplexity_over_windows(minnow, bin_dir, tmp_path, text_file, family):
    source = tiny_checkpoint(bin_dir, tmp_path / "source", family=family)
    ids = encode(source)
    if family == "llama":
        windows = [[LLAMA_BOS, *ids[start : start + 50]] for start in range(0, len(ids), 50)]
    else:
        windows = [ids[start : start + 51] for start in range(0, len(ids) - 1, 50)]
    targets = [token for window in windows for token in window[1:]]
    predicted = predictions(source, windows)

    flags = ["eval", source, "--text", text_file, "--window", 50, "--chunk", 16]
    whole = minnow.json(*flags)
    assert whole["tokens"] == len(targets)
    assert whole["perplexity"] == pytest.approx(perplexity(predicted, targets), rel=1e-4)
    part = minnow.json(*flags, "--max-tokens", 70)
    assert part["tokens"] == 70
    assert part["perplexity"] == pytest.approx(perplexity(predicted, targets[:70]), rel=1e-4)


def test_kl_and_agreement(minnow, bin_dir, tmp_path, text_file):
    bundle = tiny_bundle(bin_dir, tmp_path / "model", family="qwen3", bits=16)
    other = tiny_checkpoint(
        bin_dir, tmp_path / "other", family="qwen3", config_patch={"rope_theta": 3000.0}
    )
    ids = encode(other)
    ours, theirs = predictions(tmp_path / "model-checkpoint", [ids]), predictions(other, [ids])
    result = minnow.json(
        "eval", bundle, "--text", text_file, "--against", other, "--precision", "high"
    )
    assert result["kl"] == pytest.approx((np.exp(theirs) * (theirs - ours)).sum(1).mean(), rel=1e-3)
    assert result["top1"] == pytest.approx((ours.argmax(1) == theirs.argmax(1)).mean())
    assert result["perplexity"] == pytest.approx(perplexity(ours, ids[1:]), rel=1e-4)

    same = minnow.json("eval", bundle, "--text", text_file, "--against", bundle)
    assert (same["kl"], same["top1"]) == (0, 1)


def test_a_bundle_against_itself_at_high_precision(minnow, text_bundle, text_file):
    words = ["eval", text_bundle, "--text", text_file]
    result = minnow.json(*words, "--exact-reference")
    assert result["kl"] > 0
    assert result["perplexity"] == minnow.json(*words)["perplexity"]
    exact = minnow.json(*words, "--precision", "high", "--kv", "f32")
    assert result["reference_perplexity"] == exact["perplexity"]


def test_refusals(minnow, bin_dir, tmp_path, text_file):
    model = tiny_checkpoint(bin_dir, tmp_path / "model", family="qwen2")
    wider = tiny_checkpoint(bin_dir, tmp_path / "wider", family="qwen2", vocabulary=400)
    done = minnow("eval", model, "--text", text_file, "--against", wider, expect=None)
    assert done.returncode != 0
    assert "320 and 400 tokens" in done.stderr
    text_file.write_text("a")
    done = minnow("eval", model, "--text", text_file, expect=None)
    assert done.returncode != 0
    assert "too few" in done.stderr
