"""Which sampling settings apply, as a user of the command or the server meets them."""

import json
import shutil

import numpy as np
import pytest
from serving import Server

FIXED = ["--max-tokens", 24, "--ignore-eos", "--seed", 3, "--threads", 1]
OLDER_EXPORT = {"sampler_type": "penalty", "penalty": 1.1}
NEWER_EXPORT = {
    "sampler_type": "mixed",
    "temperature": 0.8,
    "top_k": 40,
    "min_p": 0.05,
    "repetition_penalty": 1.0,
}


@pytest.fixture
def ids(minnow, text_bundle, tmp_path):
    """A reply of a bundle with these sampling keys and no others."""
    bundle = shutil.copytree(text_bundle, tmp_path / "model")
    config = json.loads((bundle / "config.json").read_text())
    files = {key: value for key, value in config.items() if key.startswith(("llm_", "tokenizer"))}

    def ids(keys, *flags):
        (bundle / "config.json").write_text(json.dumps({**files, **keys}))
        done = minnow("run", bundle, "Hi", *FIXED, "--json", *flags)
        assert done.stderr == ""
        return json.loads(done.stdout)["ids"]

    return ids


@pytest.mark.parametrize("kind", [{}, {"sampler_type": "mixed"}])
@pytest.mark.parametrize("temperature", [0.7, 5])
def test_a_temperature_brings_no_filter_with_it(ids, kind, temperature):
    plain = ids({"sampler_type": "greedy"}, "--temperature", temperature)
    assert ids({**kind, "temperature": temperature}) == plain != ids({})


@pytest.mark.parametrize(
    ("exported", "key", "flag", "value"),
    [
        (OLDER_EXPORT, "temperature", "--temperature", 2),
        (OLDER_EXPORT, "top_k", "--top-k", 5),
        (NEWER_EXPORT, "repetition_penalty", "--repeat-penalty", 9),
        ({"mixed_samplers": ["topK", "temperature"]}, "top_p", "--top-p", 0.1),
    ],
)
def test_a_key_that_a_user_adds_takes_effect(ids, exported, key, flag, value):
    assert ids({**exported, key: value}) == ids(exported, flag, value) != ids(exported)


def test_a_higher_temperature_is_not_undone_by_the_exporters_min_p(ids):
    assert len({tuple(ids(NEWER_EXPORT, "--temperature", 5, "--seed", n)) for n in range(3)}) == 3


def test_a_requests_penalties_count_only_the_reply(minnow, text_bundle, tmp_path):
    flags = ["--temperature", 0, "--max-tokens", 30, "--ignore-eos"]
    plain = minnow.json("run", text_bundle, "Hi", *flags)["ids"]
    prompt = ",".join(map(str, [*range(256), *plain * 3]))
    flags += ["--presence-penalty", 0.5, "--frequency-penalty", 2, "--prompt-ids", prompt]
    reply = minnow.json("run", text_bundle, *flags, "--logits", tmp_path / "raw.npy")
    counts = 0
    for logits, chosen in zip(np.load(tmp_path / "raw.npy"), reply["ids"], strict=True):
        assert chosen == np.argmax(logits - 0.5 * (counts > 0) - 2 * counts)
        counts = counts + (np.arange(len(logits)) == chosen)


def test_earlier_turns_do_not_count_against_the_end_token(minnow, shared):
    messages = []
    for n in range(1, 17):
        messages += [
            {"role": "user", "content": f"Say {n}."},
            {"role": "assistant", "content": f"{n}."},
        ]
    with Server(minnow, shared / "bundles" / "smollm2-135m-q4") as server:
        reply = server.chat(messages=messages[:-1], frequency_penalty=0.3, max_tokens=20)
    choice = reply["choices"][0]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("16.", "stop")


def test_do_sample_keeps_the_bundles_temperature(minnow, text_bundle, tmp_path):
    bundle = shutil.copytree(text_bundle, tmp_path / "model")
    patch = {"sampler_type": "temperature", "temperature": 9}
    config = json.loads((bundle / "config.json").read_text())
    (bundle / "config.json").write_text(json.dumps(config | patch))
    with Server(minnow, bundle) as server:
        plain, asked, cooler = (
            server.chat(seed=1, max_tokens=30, min_tokens=0, **fields)["choices"]
            for fields in (
                {"temperature": None},
                {"temperature": None, "do_sample": True},
                {"temperature": 1},
            )
        )
    assert plain == asked != cooler
