"""LangChain's Ollama classes and the `llm` command, against a server that the test starts."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_ollama import ChatOllama, OllamaEmbeddings, OllamaLLM
from server_samples import CALL, WEATHER, Ticket
from serving import PATIENCE_S, Server, user
from tiny_encoders import tiny_bert

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def server(minnow, text_bundle, tmp_path_factory):
    bert = tiny_bert(tmp_path_factory.mktemp("clients") / "bert")
    with Server(minnow, text_bundle, bert) as running:
        yield running


def reaching(server, model="model"):
    """The arguments of each of LangChain's classes."""
    return {
        "model": model,
        "base_url": server.url,
        "client_kwargs": {"trust_env": False},
        "validate_model_on_init": True,
    }


def llm(server, home, *arguments):
    env = {"OLLAMA_HOST": server.url, "LLM_USER_PATH": str(home), "no_proxy": "127.0.0.1"}
    done = subprocess.run(
        [sys.executable, "-m", "llm", *map(str, arguments)],
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=PATIENCE_S,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().removesuffix("\n")


def test_langchain_chats_streams_completes_and_embeds(server):
    expected = server.chat("Hi")
    text = expected["choices"][0]["message"]["content"]
    settings = reaching(server) | {"temperature": 0, "num_predict": 8}
    chat = ChatOllama(**settings)
    reply = chat.invoke("Hi")
    assert reply.content == "".join(piece.content for piece in chat.stream("Hi")) == text
    assert reply.usage_metadata["total_tokens"] == expected["usage"]["total_tokens"]
    assert OllamaLLM(**settings).invoke("Hi") == text
    vectors = OllamaEmbeddings(**reaching(server, "bert")).embed_documents(["A fish.", "Café?"])
    wanted = server.openai.embeddings.create(model="bert", input=["A fish.", "Café?"]).data
    np.testing.assert_allclose(vectors, [item.embedding for item in wanted], atol=1e-6)


def test_langchain_gets_structured_output(server):
    chat = ChatOllama(**reaching(server), temperature=1, seed=1, num_predict=150)
    assert isinstance(chat.with_structured_output(Ticket).invoke("Hi"), Ticket)


def test_langchain_runs_a_round_of_tools(minnow, vision_bundle):
    import httpx

    class Scripted(httpx.HTTPTransport):
        """Adds the text that the driver makes the model write."""

        def handle_request(self, request):
            body = json.loads(request.content)
            body["say"] = ["Sleet." if body["messages"][-1]["role"] == "tool" else CALL]
            return super().handle_request(httpx.Request("POST", request.url, json=body))

    with Server.driver(minnow, vision_bundle) as driver:
        chat = ChatOllama(
            model="model", base_url=driver.url, sync_client_kwargs={"transport": Scripted()}
        ).bind_tools([WEATHER])
        history = [HumanMessage("Rain?")]
        history.append(chat.invoke(history))
        (call,) = history[-1].tool_calls
        assert (call["name"], call["args"]) == ("weather", {"city": "Oslo", "days": 2})
        assert (
            chat.invoke([*history, ToolMessage("2 mm", tool_call_id=call["id"])]).text == "Sleet."
        )
        assert "<|im_start|>tool\n2 mm" in driver.last_prompt


def test_llm_finds_the_models_and_prompts_and_embeds(server, tmp_path):
    options = ["-o", "temperature", 0, "-o", "num_predict", 8]
    expected = server.chat("Hi")["choices"][0]["message"]["content"]
    assert llm(server, tmp_path, "-m", "ollama/model", *options, "Hi") == expected
    vector = json.loads(llm(server, tmp_path, "embed", "-m", "ollama/bert", "-c", "A fish."))
    assert vector == server.ollama.embed("bert", "A fish.").embeddings[0]


@pytest.mark.reference
def test_smollm2_answers_each_client_and_remembers(minnow, tmp_path):
    question = "What is the capital of France?"
    options = {"temperature": 0, "num_predict": 24}
    with Server(minnow, SMOL) as server:
        assert "Paris" in server.ollama.chat(SMOL, user(question), options=options).message.content
        assert "Paris" in ChatOllama(**reaching(server, SMOL), **options).invoke(question).content
        assert "Paris" in llm(
            server, tmp_path, "-m", f"ollama/{SMOL}", "-o", "num_predict", 24, question
        )
        first = server.ollama.generate(SMOL, "My cat is called Biscuit.", options=options)
        later = server.ollama.generate(
            SMOL, "What is my cat called?", context=first.context, options=options
        )
        assert "Biscuit" in later.response
