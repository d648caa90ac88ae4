"""Checks that a model's answer does not depend on how the work is arranged."""

import numpy as np
from serving import Server


def check_drafts_and_chunks(minnow, tmp_path, folder, prompt_ids, drafter, *flags):
    """`drafter` is another model with the same tokens, whose drafts are mostly wrong."""

    def run(*more):
        path = tmp_path / "logits.npy"
        ids = ["--prompt-ids", ",".join(map(str, prompt_ids))]
        fixed = ["--temperature", 0, "--ignore-eos", "--max-tokens", 12, "--logits", path]
        return minnow.json("run", folder, *ids, *fixed, *flags, *more)["stats"], np.load(path)

    _, plain = run("--draft", "off", "--threads", 1)
    np.testing.assert_array_equal(run("--draft", "off", "--threads", 3, "--chunk", 5)[1], plain)
    stats, drafted = run("--draft", drafter, "--draft-depth", 3, "--threads", 1)
    assert stats["drafted"] > 0
    np.testing.assert_array_equal(drafted, plain)
    return stats


def check_batches(minnow, folder, prompt_ids, *flags):
    """Three choices that share their passes, and then each alone from the cached prompt."""
    assert minnow.json("show", folder, *flags)["batches"]
    body = {"prompt": prompt_ids, "temperature": 1.5, "max_tokens": 6, "logprobs": 2}
    with Server(minnow, folder, "--draft", "off", "--parallel", 3, *flags) as server:

        def logprobs(**fields):
            response = server.post("/v1/completions", body | fields)
            assert response.status == 200, response.text
            return [choice["logprobs"] for choice in response.json["choices"]]

        assert logprobs(seed=1, n=3) == [logprobs(seed=seed)[0] for seed in (1, 2, 3)]
