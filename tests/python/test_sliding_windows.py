"""Sliding windows give their memory back, and change no result."""

import numpy as np
from conversion import run_exactly
from numpy_model import NumpyModel
from serving import Server
from sliding_models import slides, tiny_sliding_bundle


def some_ids(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, count).tolist()


def complete(server, ids):
    body = {"prompt": ids, "max_tokens": 4, "temperature": 0, "logprobs": 3, "ignore_eos": True}
    answer = server.post("/v1/completions", body).json
    return answer["choices"][0]["logprobs"], answer["usage"]["prompt_tokens_details"][
        "cached_tokens"
    ]


def test_logits_far_past_the_window_are_right(minnow, bin_dir, tmp_path):
    bundle = tiny_sliding_bundle(bin_dir, tmp_path / "model", 40, bits=16)
    ids = some_ids(450)
    flags = ["--prompt-ids", ",".join(map(str, ids)), "--chunk", 100]
    reply, logits = run_exactly(minnow, bundle, *flags, tokens=70)
    reference = NumpyModel(tmp_path / "model-checkpoint")
    reference.windows = {f"layers.{layer}.self_attn.": 40 for layer in range(6) if slides(layer)}
    np.testing.assert_allclose(logits, reference.logits(ids + reply["ids"][:-1])[-70:], atol=2e-3)


def test_a_long_prompt_holds_under_a_third(minnow, bin_dir, tmp_path):
    shape = {"heads": 2, "kv_heads": 2, "head_size": 16}
    bundle = tiny_sliding_bundle(bin_dir, tmp_path / "model", 1024, **shape)
    flags = [bundle, "--context", 8200]
    memory = minnow.json("show", *flags)["memory"]
    assert memory["state_bytes_per_token_past_window"] * 6 == memory["state_bytes_per_token"]
    with Server(minnow, *flags) as server:
        complete(server, some_ids(8188))
        server.wait_until_idle()
        assert 0 < server.metric("prefix_cache_bytes") < 8192 * memory["state_bytes_per_token"] / 3


def test_prefixes_are_reused_exactly(minnow, bin_dir, tmp_path):
    bundle = tiny_sliding_bundle(bin_dir, tmp_path / "model", 40)
    first = some_ids(900)
    # Within reach of the kept window; out of reach; and at the checkpoint which that one leaves.
    others = [first[:700] + [300, 1], first[:200] + [301] * 400, first[:200] + [302, 1]]
    with Server(minnow, bundle) as server:
        complete(server, first)
        warm = [complete(server, ids) for ids in others]
    assert [cached for _, cached in warm] == [700, 0, 200]
    for ids, (scores, _) in zip(others[::2], warm[::2], strict=True):
        with Server(minnow, bundle, "--draft", "off") as server:
            assert complete(server, ids) == (scores, 0)
