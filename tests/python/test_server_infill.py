"""Fill-in-the-middle on its three routes, /tokenize and /detokenize."""

import pytest
from serving import Server
from tiny_models import tiny_checkpoint
from tokenizers import Tokenizer, decoders, models, normalizers

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The legacy completions.

QWEN = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
CODE_LLAMA = ["▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"]
GAP = {"input_prefix": "def f(", "input_suffix": "):\n"}
PROMPT = "<|fim_prefix|>def f(<|fim_suffix|>):\n<|fim_middle|>"


def with_tokens(folder, tokens, tokenizer=None):
    tokenizer = tokenizer or Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(tokens)
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


@pytest.fixture(scope="module")
def coder(bin_dir, tmp_path_factory):
    return tiny_checkpoint(bin_dir, tmp_path_factory.mktemp("infill") / "coder", family="qwen2")


@pytest.fixture(scope="module")
def tokenizer(coder):
    return with_tokens(coder, QWEN)


@pytest.fixture(scope="module")
def server(minnow, coder, tokenizer):
    with Server(minnow, coder, "--context", 200) as running:
        yield running


@pytest.fixture(scope="module")
def driver(minnow, coder, tokenizer):
    with Server.driver(minnow, coder) as running:
        yield running


def infill(server, **fields):
    response = server.post("/infill", GAP | {"temperature": 0, "n_predict": 8} | fields)
    assert response.status == 200, response.text
    return response


def test_each_route_completes_the_prompt_of_the_models_card(server, tokenizer):
    asked = {"model": "coder", "temperature": 0, "max_tokens": 8}
    ids = tokenizer.encode(PROMPT).ids
    expected = server.openai.completions.create(prompt=ids, **asked).choices[0].text
    filled = server.openai.completions.create(prompt="def f(", suffix="):\n", **asked)
    assert (filled.choices[0].text, filled.usage.prompt_tokens) == (expected, len(ids))
    options = {"temperature": 0, "num_predict": 8}
    assert server.ollama.generate("coder", "def f(", "):\n", options=options).response == expected
    assert "insert" in server.ollama.show("coder").capabilities
    whole = infill(server).json
    assert (whole["content"], whole["tokens_evaluated"]) == (expected, len(ids))
    assert (whole["stop_type"], whole["truncated"]) == ("limit", False)
    events = infill(server, stream=True).events
    assert "".join(event["content"] for event in events) == expected
    assert [event["stop"] for event in events][-2:] == [False, True]


def test_an_editors_request_has_other_files_and_ends_at_the_next(driver):
    editor = {
        "input_extra": [{"filename": "a.py", "text": "A\n"}, {"filename": "b.py", "text": "B\n"}],
        "prompt": "x",
        "n_indent": 4,
        "samplers": ["top_k", "infill"],
        "cache_prompt": True,
        "t_max_predict_ms": 500,
        "response_fields": ["content", "stop_type", "timings/predicted_n", "absent"],
    }
    reply = infill(driver, say=[", y<|file_sep|>z"], **editor).json
    assert reply == {"content": ", y", "stop_type": "eos", "timings/predicted_n": 4}
    others = "<|repo_name|>project\n<|file_sep|>a.py\nA\n<|file_sep|>b.py\nB\n<|file_sep|>file\n"
    assert driver.last_prompt == others + PROMPT + "x"
    assert infill(driver, n_predict=0).json["content"] == ""


def test_a_raw_prompt_stops_at_a_control_token_that_is_named_as_a_string(driver):
    body = {"model": "coder", "prompt": PROMPT, "raw": True, "say": ["x<|file_sep|>y"]}
    for stop, expected in [([], "xy"), (["<|file_sep|>"], "x")]:
        reply = driver.post("/api/generate", body | {"stream": False, "options": {"stop": stop}})
        assert reply.json["response"] == expected


def test_a_marker_in_the_code_stays_text(server):
    plain = infill(server, input_prefix="<|fim_xxxxxx|>").json["tokens_evaluated"]
    assert infill(server, input_prefix="<|fim_suffix|>").json["tokens_evaluated"] == plain


def test_what_is_farthest_from_the_gap_gives_way(server):
    files = [{"text": "1" * 150}, {"text": "2" * 50}]
    cut = infill(server, input_extra=files).json
    fitting = infill(server, input_extra=files[1:]).json
    assert (cut["truncated"], fitting["truncated"]) == (True, False)
    assert cut["tokens_evaluated"] == fitting["tokens_evaluated"]

    before, after = "0123456789" * 1000, "9876543210" * 1000
    cut = infill(server, input_prefix=before, input_suffix=after).json
    assert (cut["truncated"], cut["tokens_evaluated"]) == (True, 200 - 8)
    near = infill(server, input_prefix=before[-142:], input_suffix=after[:47]).json
    assert (near["truncated"], near["tokens_cached"]) == (False, 200 - 8 - 1)
    refused = server.post("/v1/completions", {"prompt": before[:300], "suffix": "x"})
    assert refused.json["error"]["code"] == "context_length_exceeded"


def test_sentencepiece_puts_a_space_before_the_prefix_alone(minnow, bin_dir, tmp_path):
    folder = tiny_checkpoint(bin_dir, tmp_path / "llama", family="qwen2")
    pieces = ["<unk>", *[f"<0x{byte:02X}>" for byte in range(256)], "▁", "<|im_end|>"]
    pieced = Tokenizer(models.BPE({p: i for i, p in enumerate(pieces)}, [], byte_fallback=True))
    pieced.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    pieced.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    with_tokens(folder, ["<|im_end|>", *CODE_LLAMA], pieced)
    with Server.driver(minnow, folder) as driver:
        infill(driver, say=["x"])
        assert driver.last_prompt.replace("▁", " ") == " <PRE> def f( <SUF>):\n <MID>"
        ids = driver.post("/tokenize", {"content": "a b"}).json["tokens"]
        assert ids == pieced.encode("a b").ids
        assert driver.post("/detokenize", {"tokens": ids}).json == {"content": "a b"}


def test_tokens_are_those_of_hugging_faces_tokenizer(server, tokenizer):
    text = "The otter 🦦<|fim_prefix|>"
    ids = server.post("/tokenize", {"content": text}).json["tokens"]
    assert ids == tokenizer.encode(text).ids
    assert server.post("/detokenize", {"tokens": ids}).json == {"content": text}
    literal = server.post("/tokenize", {"content": text, "parse_special": False}).json["tokens"]
    assert ids[-1] not in literal
    pieces = server.post("/tokenize", {"content": "a¢", "with_pieces": True}).json["tokens"]
    assert [token["piece"] for token in pieces] == ["a", [0xC2], [0xA2]]
    assert server.post("/tokenize", {"content": ""}).json == {"tokens": []}
    assert "vocabulary" in server.post("/detokenize", {"tokens": [10**6]}).error
    assert "is over" in server.post("/tokenize", {"content": "a" * (2**22 + 1)}).error


def test_a_model_without_the_tokens_refuses_and_a_bos_is_added_on_request(minnow, text_bundle):
    with Server(minnow, text_bundle) as server:
        refused = server.post("/infill", GAP)
        assert (refused.status, "fill-in-the-middle" in refused.error) == (400, True)
        plain, framed = (
            server.post("/tokenize", {"content": "a", "add_special": adds}).json["tokens"]
            for adds in [False, True]
        )
        assert (plain, framed[1:], len(framed)) == ([97], [97], 2)
