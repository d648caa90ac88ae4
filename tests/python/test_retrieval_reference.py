"""MiniLM's trained encoders at default settings, against sentence-transformers and in LangChain."""

import numpy as np
import pytest
from serving import Server

pytestmark = pytest.mark.reference

FACTS = [
    "Minnows are small freshwater fish that swim in shoals.",
    "The night train to Vienna leaves at 21:40 from platform 7.",
    "Bake the loaf at 230 °C for 35 minutes, until it sounds hollow.",
    "To reset your password, open Settings and choose Security.",
    "Jupiter is the largest planet, and has more than ninety moons.",
    "The invoice is due within thirty days of delivery.",
]
QUESTIONS = [
    "Which animals live in rivers?",
    "When can I travel to Austria?",
    "How hot should the oven be for bread?",
    "I cannot log in.",
    "What orbits a gas giant?",
    "When must I pay?",
]
ODD_TEXTS = [
    "a",
    "",
    "  spaces and a newline \n",
    "Crème brûlée für zwei, bitte!",
    "今天天气很好，我们去公园吧。",
    "Привет, как дела?",
    "def add(a, b):\n    return a + b",
    "3.14159 2.71828 1.41421",
    "https://example.org/a?b=c 🙂",
    " ".join(FACTS + QUESTIONS),
]


def download(name):
    from huggingface_hub import snapshot_download

    return snapshot_download(name, allow_patterns=["*.json", "vocab.txt", "model.safetensors"])


@pytest.fixture(scope="module")
def embedder():
    return download("sentence-transformers/all-MiniLM-L6-v2")


def test_vectors_are_those_of_sentence_transformers(minnow, embedder):
    from sentence_transformers import SentenceTransformer

    texts = FACTS + QUESTIONS + ODD_TEXTS
    expected = SentenceTransformer(embedder, device="cpu").encode(texts)
    vectors = np.array(minnow.json("embed", embedder, *texts)["embeddings"])
    assert (vectors * expected).sum(axis=1).min() >= 0.995


def test_documents_rank_as_in_sentence_transformers(minnow):
    from sentence_transformers import CrossEncoder

    source = download("cross-encoder/ms-marco-MiniLM-L6-v2")
    judge = CrossEncoder(source, device="cpu")
    for question in QUESTIONS:
        results = minnow.json("rerank", source, question, *FACTS)["results"]
        expected = judge.rank(question, FACTS)
        assert [item["index"] for item in results] == [item["corpus_id"] for item in expected]


def test_langchain_retrieves_from_the_server(minnow, embedder):
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_openai import OpenAIEmbeddings

    with Server(minnow, embedder) as server:
        embeddings = OpenAIEmbeddings(
            base_url=str(server.openai.base_url), api_key="unused", check_embedding_ctx_length=False
        )
        retriever = InMemoryVectorStore.from_texts(FACTS, embeddings).as_retriever()
        assert [retriever.invoke(question)[0].page_content for question in QUESTIONS] == FACTS
