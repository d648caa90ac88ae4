"""Embedding and reranking through the Python package, and so through the C API."""

import json
import subprocess
import sys
from pathlib import Path

import minnow
import numpy as np
import pytest
from tiny_encoders import tiny_bert

TEXTS = ["The fish.", "Café\n🦦", "a b " * 50]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("encoders") / "bert")


@pytest.fixture(scope="module")
def judge(bert):
    return tiny_bert(bert.with_name("judge"), labels=1)


def printed_by(*arguments):
    program = Path(sys.executable).with_name("minnow")
    return json.loads(subprocess.check_output([program, *arguments, "--json"]))


def test_vectors_equal_those_of_the_command(bert):
    expected = np.array(printed_by("embed", bert, *TEXTS)["embeddings"], np.float32)
    embedder = minnow.Embedder(bert)
    assert np.array_equal(embedder.embed(iter(TEXTS)), expected)
    assert np.array_equal(embedder.embed(TEXTS[1]), expected[1])
    assert embedder.embed([]).shape == (0, embedder.info["dimensions"])
    with pytest.raises(minnow.ContextFullError, match="index 1"):
        embedder.embed(["a", "a " * 200])
    assert embedder.embed("a " * 200, truncate=True, dimensions=8).shape == (8,)


def test_a_ranking_equals_that_of_the_command(judge, bert):
    expected = printed_by("rerank", judge, "fish", *TEXTS)["results"][:2]
    assert minnow.Reranker(judge).rerank("fish", TEXTS, top_n=2) == [
        (entry["index"], entry["relevance_score"], TEXTS[entry["index"]]) for entry in expected
    ]
    with pytest.raises(minnow.InvalidArgumentError, match="is an embedding model"):
        minnow.Reranker(bert)


def test_the_example_names_its_sources(examples, bert, judge, chat_bundle, tmp_path):
    (tmp_path / "notes.md").write_text("The fish.\n\nThe other fish.")
    models = ["--embedder", bert, "--reranker", judge, "--chat", chat_bundle]
    script = [sys.executable, examples / "ask_folder.py", tmp_path, "Fish?", *models]
    assert subprocess.check_output(script).endswith(f"Sources: {tmp_path}/notes.md\n".encode())
