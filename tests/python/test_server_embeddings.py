"""/v1/embeddings and /v1/rerank, beside a chat model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from serving import CHAT, Server, chat_body, wait_until
from tiny_encoders import POSITIONS, tiny_bert, write_json
from tokenizers import Tokenizer

EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
TEXTS = ["The fish.", "Café?", "a b " * 50]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("encoders") / "bert")


@pytest.fixture(scope="module")
def judge(bert):
    return tiny_bert(bert.with_name("judge"), labels=1)


@pytest.fixture(scope="module")
def server(minnow, text_bundle, bert, judge):
    with Server(minnow, bert, text_bundle, judge, "--context", 1000) as running:
        yield running


def vectors(server, texts, **options):
    reply = server.openai.embeddings.create(model="any", input=texts, **options)
    assert [item.index for item in reply.data] == list(range(len(reply.data)))
    return np.array([item.embedding for item in reply.data], np.float32)


def test_every_form_of_input_and_output_gives_the_commands_vectors(minnow, server, bert):
    printed = minnow.json("embed", bert, *TEXTS)
    expected = np.array(printed["embeddings"], np.float32)
    ids = [Tokenizer.from_file(str(bert / "tokenizer.json")).encode(text).ids for text in TEXTS]
    assert np.array_equal(vectors(server, TEXTS), expected)  # The client asks for base64.
    assert np.array_equal(vectors(server, ids, encoding_format="float"), expected)
    assert np.array_equal(vectors(server, TEXTS[1]), expected[1:2])
    assert np.array_equal(vectors(server, ids[1]), expected[1:2])
    assert vectors(server, TEXTS, dimensions=8).shape == (3, 8)
    reply = server.post(EMBED, {"input": TEXTS}).json
    assert (reply["model"], reply["usage"]["prompt_tokens"]) == ("bert", sum(map(len, ids)))


def test_requests_at_the_same_time(server):
    batches = [[f"fish {i} {j}" for j in range(40 * i + 1)] for i in range(6)]
    with ThreadPoolExecutor(6) as threads:
        together = list(threads.map(lambda batch: vectors(server, batch), batches))
    for batch, result in zip(batches, together, strict=True):
        assert np.array_equal(result, vectors(server, batch))


def test_reranking(minnow, server, judge):
    expected = minnow.json("rerank", judge, "fish", *TEXTS)["results"][:2]
    body = {"query": "fish", "documents": TEXTS, "top_n": 2}
    assert server.post(RERANK, body).json["results"] == expected
    body |= {"documents": [{"text": text} for text in TEXTS], "return_documents": True}
    results = server.post(RERANK, body).json["results"]
    assert results == [entry | {"document": {"text": TEXTS[entry["index"]]}} for entry in expected]


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        (EMBED, {"input": [[9, 11, 13]]}, "check_embedding_ctx_length"),
        (EMBED, {"input": [0, 9999, 2]}, "not this model's"),
        (EMBED, {"input": ["a", "a " * POSITIONS]}, "index 1 is over the model's limit of 160"),
        (EMBED, {"input": []}, "is empty"),
        (EMBED, {"input": ["a"] * 2049}, "more than 2048"),
        (EMBED, {"input": "a", "dimension": 3}, "dimensions"),
        (EMBED, {"input": "a", "model": "model"}, 'kind "chat"'),
        (RERANK, {"query": "a", "documents": ["b"], "model": "bert"}, 'kind "embedding"'),
        (RERANK, {"query": "a", "documents": ["b"], "model": "model"}, "cannot rerank"),
        (RERANK, {"documents": ["b"]}, "query"),
        (CHAT, chat_body(model="bert"), 'kind "embedding"'),
    ],
)
def test_refusals(server, path, body, message):
    response = server.post(path, body)
    assert response.status == 400
    assert message in response.error


def test_the_list_has_each_kind(server):
    models = server.get("/v1/models").json["data"]
    assert [model["minnow"]["kind"] for model in models] == ["embedding", "chat", "reranker"]
    assert models[0]["max_input_tokens"] == POSITIONS
    assert server.chat()["choices"]


def test_an_encoder_is_unloaded_when_idle_and_follows_its_files(minnow, tmp_path):
    folder = tiny_bert(tmp_path / "bert")
    with Server(minnow, folder, "--idle-unload", 0.2) as server:
        mean = vectors(server, TEXTS)
        wait_until(lambda: "unloaded bert" in server.log)
        assert np.array_equal(vectors(server, TEXTS), mean)
        write_json(folder / "1_Pooling/config.json", {"pooling_mode": "cls"})
        first = np.array(minnow.json("embed", folder, *TEXTS)["embeddings"], np.float32)
        assert np.array_equal(vectors(server, TEXTS), first)


def test_a_qwen3_bundle_reranks(minnow, shared):
    folder = shared / "families/qwen3-reranker"
    expected = minnow.json("rerank", folder, "fish", *TEXTS)["results"]
    with Server(minnow, folder) as server:
        assert (
            server.post(RERANK, {"query": "fish", "documents": TEXTS}).json["results"] == expected
        )
