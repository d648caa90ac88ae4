"""`minnow embed` and `minnow rerank`, on tiny checkpoints and on MNN's own exports."""

import json

import numpy as np
import pytest
from mock_hub import MockHub
from safetensors.numpy import load_file
from tiny_encoders import POSITIONS, add_modules, bert_states, tiny_bert, write_json
from tiny_models import patch_keys, tiny_checkpoint
from tokenizers import Tokenizer

EXACT = ["--precision", "high"]
# From no token of its own to more than two pages of attention.
TEXTS = ["The fish.", "", "Café, 你好?", "a b " * 70, "the 12 fish " * 17, "z"]
POOLINGS = {
    "cls": lambda x: x[0],
    "lasttoken": lambda x: x[-1],
    "mean": lambda x: x.mean(0),
    "max": lambda x: x.max(0),
    "mean_sqrt_len_tokens": lambda x: x.sum(0) / np.sqrt(len(x)),
    "weightedmean": lambda x: np.average(x, 0, weights=np.arange(1, len(x) + 1)),
}


def embed(minnow, *arguments, **options):
    return np.array(minnow.json("embed", *arguments, **options)["embeddings"], np.float32)


def scores(minnow, *arguments):
    """In the order of the documents."""
    results = minnow.json("rerank", *arguments)["results"]
    ranked = [result["relevance_score"] for result in results]
    assert ranked == sorted(ranked, reverse=True)
    return [result["relevance_score"] for result in sorted(results, key=lambda r: r["index"])]


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def tokenizer_of(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def states(folder, text):
    return bert_states(
        load_file(folder / "model.safetensors"), tokenizer_of(folder).encode(text).ids
    )


@pytest.fixture
def bert(tmp_path):
    return tiny_bert(tmp_path / "bert")


@pytest.fixture
def judge(tmp_path):
    return tiny_bert(tmp_path / "judge", labels=1)


@pytest.fixture
def qwen3(bin_dir, tmp_path):
    return tiny_checkpoint(bin_dir, tmp_path / "qwen3", family="qwen3")


@pytest.mark.parametrize("pooling", POOLINGS)
def test_each_pooling(minnow, tmp_path, pooling):
    folder = tiny_bert(tmp_path / "m", pooling=pooling, normalize=False)
    expected = [POOLINGS[pooling](states(folder, text)) for text in TEXTS]
    np.testing.assert_allclose(embed(minnow, folder, *TEXTS, *EXACT), expected, atol=2e-4)


def test_a_dense_module_at_the_default_precision(minnow, tmp_path):
    folder = tiny_bert(tmp_path / "m", pooling=None, pooling_mode_cls_token=True, dense=24)
    dense = load_file(folder / "2_Dense/model.safetensors")
    pooled = np.array([states(folder, text)[0] for text in TEXTS])
    expected = unit(np.tanh(pooled @ dense["linear.weight"].T + dense["linear.bias"]))
    np.testing.assert_allclose(embed(minnow, folder, *TEXTS), expected, atol=0.02)


@pytest.mark.parametrize("model", ["bert", "lasttoken", "mean"])
def test_a_vector_does_not_depend_on_its_company(minnow, request, model):
    folder = request.getfixturevalue("bert" if model == "bert" else "qwen3")
    if model != "bert":
        add_modules(folder, model)
    texts = [text for text in TEXTS if text]
    alone = np.concatenate([embed(minnow, folder, text, "--threads", 1) for text in texts])
    assert np.array_equal(embed(minnow, folder, *texts, "--threads", 3), alone)
    assert np.array_equal(embed(minnow, folder, *texts[::-1], "--chunk", 29), alone[::-1])


def test_prompts(minnow, tmp_path):
    folder = tiny_bert(tmp_path / "m", include_prompt=False)
    settings = {"prompts": {"query": "q: ", "document": "doc: "}, "default_prompt_name": "document"}
    write_json(folder / "config_sentence_transformers.json", settings)
    for flags, prompt, skipped in [
        ([], "doc: ", 5),
        (["--prompt-name", "query"], "q: ", 3),
        (["--prompt", ""], "", 0),
    ]:
        expected = unit(states(folder, prompt + "the fish")[skipped:].mean(0))
        [vector] = embed(minnow, folder, "the fish", *flags, *EXACT)
        np.testing.assert_allclose(vector, expected, atol=1e-5)
    assert (
        "it has document, query"
        in minnow("embed", folder, "a", "--prompt-name", "x", expect=1).stderr
    )
    facts = minnow.json("show", folder)
    assert (facts["prompts"], facts["max_tokens"]) == (settings["prompts"], POSITIONS)
    assert '"doc: "' in minnow("show", folder).stdout


def test_a_long_text_is_refused_unless_it_may_be_cut(minnow, bert):
    write_json(bert / "sentence_bert_config.json", {"max_seq_length": 10})
    fitting, long = "a " * 8, "a " * 8 + "b " * 500_000
    done = minnow("embed", bert, stdin=f"{fitting}\n{long}", expect=1)
    assert "index 1 is over the model's limit of 10 tokens" in done.stderr
    assert done.stdout == ""
    whole, cut = embed(minnow, bert, "--truncate", stdin=f"{fitting}\n{long}")
    assert np.array_equal(whole, cut)
    assert minnow.json("embed", bert, fitting + "b", "--context", 11)["tokens"] == 11
    assert "only 160 positions" in minnow("embed", bert, "a", "--context", 161, expect=1).stderr


def test_a_long_pair_loses_the_end_of_its_longer_text(minnow, judge):
    flags = ["--context", 13, "--truncate"]
    assert "index 0, with the query," in minnow("rerank", judge, "a", "b " * 200, expect=1).stderr
    for query, document, kept in [(2, 50, (2, 8)), (50, 3, (7, 3)), (40, 50, (5, 5))]:
        cut = scores(minnow, judge, "a " * query, "b " * document, *flags)
        assert cut == scores(minnow, judge, "a " * kept[0], "b " * kept[1])


def test_a_typed_control_token_stays_text(minnow, bert):
    typed, spelt = embed(minnow, bert, "a[SEP]b", "a [ sep ] b")
    assert np.array_equal(typed, spelt)


def test_lines_as_people_save_them(minnow, bert, tmp_path):
    expected = embed(minnow, bert, "Café", "", "fish")
    (tmp_path / "lines.txt").write_bytes("Café\r\n\r\nfish\r\n".encode("utf-16"))
    assert np.array_equal(embed(minnow, bert, "--file", tmp_path / "lines.txt"), expected)
    printed = minnow("embed", bert, stdin="Café\n\nfish").stdout.splitlines()
    assert np.array_equal(np.loadtxt(printed, np.float32), expected)
    assert "no lines" in minnow("embed", bert, expect=1).stderr


def test_dimensions(minnow, bert):
    expected = unit(embed(minnow, bert, *TEXTS)[:, :8])
    np.testing.assert_allclose(embed(minnow, bert, *TEXTS, "--dimensions", 8), expected, atol=1e-6)
    assert "model's 64" in minnow("embed", bert, "a", "--dimensions", 65, expect=1).stderr


def test_a_model_of_another_kind_is_refused(minnow, bert, judge, text_bundle, qwen3):
    for command, model, message in [
        ("embed", text_bundle, "is a chat model, which cannot embed"),
        ("embed", qwen3, "is a chat model, which cannot embed"),
        ("rerank", text_bundle, "is a chat model, which cannot rerank"),
        ("embed", judge, "is a reranker"),
        ("rerank", bert, "is an embedding model"),
        ("run", bert, "is an embedding model"),
        ("run", judge, "is a reranker"),
    ]:
        assert message in minnow(command, model, "a", stdin="b", expect=1).stderr


@pytest.mark.parametrize(
    ("file", "keys", "message"),
    [
        ("config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("config.json", {"model_type": "mpnet"}, "mpnet"),
        ("config.json", {"num_hidden_layers": 1}, "leaves out"),
        ("1_Pooling/config.json", {"pooling_mode": ["mean", "max"]}, "one known mode"),
        ("tokenizer.json", {"post_processor": {"type": "Other"}}, "Other"),
    ],
)
def test_what_cannot_be_honoured_is_refused(minnow, bert, file, keys, message):
    patch_keys(bert / file, **keys)
    assert message in minnow("embed", bert, "a", expect=1).stderr


def test_a_classifier_is_no_reranker(minnow, tmp_path):
    folder = tiny_bert(tmp_path / "m", labels=3)
    assert "3 numbers for a pair" in minnow("rerank", folder, "a", "b", expect=1).stderr


def test_the_hub_gives_every_module_or_no_weights(minnow, tmp_path):
    folder = tiny_bert(tmp_path / "m", pooling="max", dense=8)
    prompts = {"prompts": {"query": "q: "}, "default_prompt_name": "query"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 9})
    files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*.*")}
    hub = MockHub()
    try:
        env = hub.environment(tmp_path)
        hub.publish("owner/odd", files | {"modules.json": b'[{"type": "own.Code", "path": ""}]'})
        assert "own.Code" in minnow("embed", "owner/odd", "a", env=env, expect=1).stderr
        hub.publish("owner/model", files | {"onnx/model.onnx": b"x"})
        assert "embedding model" in minnow("run", "owner/model", "a", env=env, expect=1).stderr
        assert hub.sent["model.safetensors"] == 0
        fetched = embed(minnow, "owner/model", *TEXTS, "--truncate", env=env)
        assert np.array_equal(fetched, embed(minnow, folder, *TEXTS, "--truncate"))
    finally:
        hub.close()


def exported(shared, name, key):
    folder = shared / "families" / name
    return folder, json.loads((folder / "expected.json").read_text())[key]


@pytest.mark.parametrize("name", ["bert", "qwen3-embedding"])
def test_exported_embedding_bundles(minnow, shared, name):
    folder, cases = exported(shared, name, "embedding_cases")
    texts = [case["text"] for case in cases]
    expected = np.array([case["embedding"] for case in cases])
    for flags in [EXACT, [*EXACT, "--no-fusion"]]:
        result = minnow.json("embed", folder, *texts, *flags)
        assert result["tokens"] == sum(len(case["prompt_ids"]) for case in cases)
        np.testing.assert_allclose(result["embeddings"], expected, atol=2e-3 * expected.std())
    together = embed(minnow, folder, *texts)
    assert (unit(together) * unit(expected)).sum(1).min() > 0.995
    assert np.array_equal(together, np.concatenate([embed(minnow, folder, text) for text in texts]))
    assert minnow.json("show", folder)["batches"]
    assert "is an embedding model" in minnow("run", folder, "Hi", expect=1).stderr


def test_an_exported_bert_is_limited_by_its_table_of_positions(minnow, shared):
    done = minnow("embed", shared / "families/bert", "a " * 127, expect=1)
    assert "limit of 128 tokens" in done.stderr


def test_the_exported_reranker(minnow, shared):
    folder, cases = exported(shared, "qwen3-reranker", "rerank_cases")
    arguments = [folder, cases[0]["query"], *(case["document"] for case in cases)]
    expected = [case["score"] for case in cases]
    np.testing.assert_allclose(scores(minnow, *arguments, *EXACT), expected, atol=2e-4)
    np.testing.assert_allclose(scores(minnow, *arguments), expected, atol=0.03)
    assert minnow.json("rerank", *arguments)["tokens"] == sum(len(c["prompt_ids"]) for c in cases)


@pytest.mark.reference
@pytest.mark.parametrize("kind", ["bert", "xlm-roberta"])
def test_cross_encoders_against_transformers(minnow, tmp_path, kind):
    import torch
    from transformers import AutoModelForSequenceClassification

    folder = tiny_bert(tmp_path / "m", kind=kind, labels=1)
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    logits = []
    for document in filter(None, TEXTS):
        pair = tokenizer_of(folder).encode("a fish?", document)
        types = torch.tensor([pair.type_ids]) if kind == "bert" else None
        logits.append(model(torch.tensor([pair.ids]), token_type_ids=types).logits.item())
    arguments = [folder, "a fish?", *filter(None, TEXTS), *EXACT]
    np.testing.assert_allclose(
        scores(minnow, *arguments), torch.tensor(logits).sigmoid(), atol=1e-5
    )
    patch_keys(folder / "config.json", sentence_transformers={"activation_fn": "torch.nn.Identity"})
    np.testing.assert_allclose(scores(minnow, *arguments), logits, atol=1e-4)


@pytest.mark.reference
def test_qwen3_against_transformers(minnow, qwen3):
    import torch
    from tokenizers.processors import TemplateProcessing
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(qwen3, dtype=torch.float32).requires_grad_(False)
    tokenizer = tokenizer_of(qwen3)
    prompt = (
        "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query "
        'and the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
        "<|im_start|>user\n<Instruct>: Find it\n<Query>: Fish?\n<Document>: A minnow.<|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )
    logits = model(torch.tensor([tokenizer.encode(prompt).ids])).logits[0, -1]
    yes, no = (logits[tokenizer.encode(word).ids[0]] for word in ["yes", "no"])
    [score] = scores(minnow, qwen3, "Fish?", "A minnow.", "--prompt", "Find it", *EXACT)
    assert score == pytest.approx((yes - no).sigmoid().item(), abs=1e-4)

    end = "<|im_end|>"
    tokenizer.post_processor = TemplateProcessing(
        single=f"$A {end}", special_tokens=[(end, tokenizer.token_to_id(end))]
    )
    tokenizer.save(str(qwen3 / "tokenizer.json"))
    add_modules(qwen3, "lasttoken")
    expected = [model.model(torch.tensor([tokenizer.encode(text).ids]))[0][0, -1] for text in TEXTS]
    np.testing.assert_allclose(
        embed(minnow, qwen3, *TEXTS, *EXACT), unit(np.array(expected)), atol=1e-4
    )
