"""Embedding models and rerankers in GGUF files, against the same models' checkpoints."""

import numpy as np
import pytest
from gguf_files import from_checkpoint
from numpy_model import read_tensors
from test_embeddings import EXACT, POOLINGS, TEXTS, embed, scores, states, tokenizer_of, unit
from tiny_encoders import add_modules, tiny_bert
from tiny_models import tiny_checkpoint

PAIRS = ["a fish", "the fish", "no"]


@pytest.fixture
def qwen3(bin_dir, tmp_path):
    return tiny_checkpoint(bin_dir, tmp_path / "qwen3", family="qwen3", tied=False)


@pytest.mark.parametrize(("number", "pooling"), [(1, "mean"), (2, "cls")])
def test_a_bert(minnow, tmp_path, number, pooling):
    source = tiny_bert(tmp_path / "bert")
    model = from_checkpoint(source)
    tokens = [
        token[2:] if token.startswith("##") else token if at < 4 else "▁" + token
        for at, token in enumerate(model.keys["tokenizer.ggml.tokens"])
    ]
    model.keys |= {"tokenizer.ggml.model": "bert", "tokenizer.ggml.tokens": tokens}
    model.keys |= {"{}.pooling_type": number, "{}.attention.causal": False}
    path = model.save(tmp_path / "a.gguf")
    expected = unit(np.array([POOLINGS[pooling](states(source, text)) for text in TEXTS]))
    np.testing.assert_allclose(embed(minnow, path, *TEXTS, *EXACT), expected, atol=1e-5)
    assert minnow.json("show", path)["pooling"] == pooling
    assert "embedding model" in minnow("run", path, "Hi", expect=1).stderr


def test_a_decoder_that_pools(minnow, qwen3, tmp_path):
    model = from_checkpoint(qwen3)
    model.keys["{}.pooling_type"] = 3
    add_modules(qwen3, "lasttoken")
    expected = embed(minnow, qwen3, *PAIRS, *EXACT)
    plain = embed(minnow, model.save(tmp_path / "a.gguf"), *PAIRS, *EXACT)
    np.testing.assert_allclose(plain, expected, atol=1e-5)

    # A word that the user may type stands in for the end token that the file asks for.
    end = tokenizer_of(qwen3).token_to_id("!")
    model.keys |= {"tokenizer.ggml.add_eos_token": True, "tokenizer.ggml.eos_token_id": end}
    ended = embed(minnow, model.save(tmp_path / "b.gguf"), "a fish", *EXACT)
    np.testing.assert_allclose(ended, embed(minnow, qwen3, "a fish!", *EXACT), atol=1e-5)


def test_qwen3s_reranker_needs_no_output_matrix(minnow, qwen3, tmp_path):
    expected = scores(minnow, qwen3, *PAIRS, *EXACT)
    model = from_checkpoint(qwen3)
    verdicts = [tokenizer_of(qwen3).encode(word).ids[0] for word in ("yes", "no")]
    del model.tensors["output.weight"]
    model.tensors["cls.output.weight"] = read_tensors(qwen3)["lm_head.weight"][verdicts]
    model.keys["{}.pooling_type"] = 4
    actual = scores(minnow, model.save(tmp_path / "a.gguf"), *PAIRS, *EXACT)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
