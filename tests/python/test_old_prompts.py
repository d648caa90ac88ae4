"""The tokenizers and prompt keys of MNN's older exporters."""

import json

import pytest
import tokenizer_files as files
from prompting import TIDE, call_and_result, copy_with, prompt_of, said, update_json
from serving import Server
from test_tokenizer import LLAMA3
from tiny_models import tiny_bundle

TALK = [said("system", "S"), said("user", "A"), said("assistant", "B"), said("user", "C")]
SPECIAL = ["<|eot_id|>", "<|begin_of_text|>"]


@pytest.fixture(scope="module")
def old_bundle(bin_dir, tmp_path_factory):
    """Makes bundles with no model type and no Jinja, whose tokenizer.txt has only the bytes."""
    base = tiny_bundle(bin_dir, tmp_path_factory.mktemp("old") / "model", vocabulary=1024)
    (base / "tokenizer.mtok").unlink()
    update_json(base / "config.json", tokenizer_file=None)
    write_ranks(base, [*(bytes([byte]) for byte in range(256)), b"</s>"], [256])

    def make(**keys):
        folder = tmp_path_factory.mktemp("old") / "model"
        return copy_with(base, folder, **{"jinja": None, "model_type": None, **keys})

    return make


def write_ranks(bundle, tokens, added):
    lines = [len(tokens), *map(files.to_base64, tokens)]
    files.write_lines(bundle / "tokenizer.txt", 1, added, lines)


def lossy(tokens):
    return [token.decode(errors="ignore").encode() for token in tokens]


@pytest.mark.parametrize(
    ("exchange", "expected"),
    [
        ("[INST]%s[/INST]", "[INST]<<SYS>>\nS\n<</SYS>>\n\nA[/INST]B</s><s>[INST]C[/INST]"),
        (
            "<bos><start_of_turn>user\n%s<end_of_turn>\n<start_of_turn>model\n",
            "<bos><start_of_turn>user\nS\n\nA<end_of_turn>\n<start_of_turn>model\nB<end_of_turn>\n"
            "<start_of_turn>user\nC<end_of_turn>\n<start_of_turn>model\n",
        ),
        (
            "<|im_start|> user\n%s<|im_end|>\n<|im_start|> assistant\n",
            "<|im_start|> system\nS<|im_end|>\n<|im_start|> user\nA<|im_end|>\n<|im_start|> "
            "assistant\nB<|im_end|>\n<|im_start|> user\nC<|im_end|>\n<|im_start|> assistant\n",
        ),
        (
            "<|user|>\n%s\n<|assistant|>\n",
            "<|system|>\nS\n<|user|>\nA\n<|assistant|>\nB\n<|user|>\nC\n<|assistant|>\n",
        ),
        (
            "<|begin_of_sentence|>User: %s\n\nAssistant:",
            "<|begin_of_sentence|>S\n\nUser: A\n\nAssistant:B<|end_of_sentence|>"
            "User: C\n\nAssistant:",
        ),
        (
            "<reserved_106>%s<reserved_107>",
            "S<reserved_106>A<reserved_107>B</s><reserved_106>C<reserved_107>",
        ),
    ],
)
def test_a_whole_chat_follows_from_prompt_template(minnow, old_bundle, exchange, expected):
    bundle = old_bundle(prompt_template=exchange)
    assert prompt_of(minnow, bundle, TALK)[0] == expected
    assert prompt_of(minnow, bundle, TALK[1:2])[0] == exchange % "A"


def test_each_turn_of_llama_2_is_opened(minnow, old_bundle):
    bundle = old_bundle(
        bos="[INST] ",
        system_prompt_template="<<SYS>>\n%s\n<</SYS>>\n\n",
        user_prompt_template="%s [/INST]",
        assistant_prompt_template="%s</s>",
    )
    expected = "[INST] <<SYS>>\nS\n<</SYS>>\n\nA [/INST]B</s><s>[INST] C [/INST]"
    assert prompt_of(minnow, bundle, TALK)[0] == expected


def test_prompt_template_takes_tools(minnow, old_bundle):
    tool = {"type": "function", "function": {"name": "now"}}
    with Server(minnow, old_bundle(prompt_template="[INST]%s[/INST]")) as server:
        messages = [*TALK, *call_and_result("{}")]
        reply = server.chat(messages=messages, tools=[TIDE, tool], tool_choice=tool, max_tokens=200)
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert call["function"] == {"name": "now", "arguments": "{}"}


def test_a_lossy_tokenizer_loses_no_text(minnow, bin_dir, old_bundle):
    source = files.train_byte_level(files.byte_level(LLAMA3), SPECIAL, whole_words=True)
    tokens = [files.unspell(source.id_to_token(index)) for index in range(source.get_vocab_size())]
    bundle = old_bundle()
    write_ranks(bundle, lossy(tokens), [source.token_to_id(text) for text in SPECIAL])
    for text in ["Café crème", "naïve Привет мир 你好", "The quick brown fox's 12345"]:
        assert minnow.json("tokenize", bundle, text)["ids"] == source.encode(text).ids
    assert source.decode(minnow.json("tokenize", bundle, "🦦 Crème 𠮷")["ids"]) == "🦦 Crème 𠮷"
    assert "restored the 128 byte tokens" in minnow("show", bundle).stdout
    texts = files.samples()
    assert files.Driver(bin_dir).encode(bundle / "tokenizer.txt", texts).decoded == texts


def test_byte_tokens_are_found_in_order_of_value_too(minnow, old_bundle):
    bundle = old_bundle()
    write_ranks(bundle, [b"</s>", *lossy(bytes([byte]) for byte in range(256))], [0])
    assert minnow.json("tokenize", bundle, "é")["ids"] == [1 + byte for byte in "é".encode()]


def test_text_that_a_lossy_tokenizer_cannot_spell_is_refused(minnow, old_bundle):
    bundle = old_bundle()
    write_ranks(bundle, [b"</s>", b"a", "é".encode(), *[b""] * 128], [0])
    assert minnow.json("tokenize", bundle, "aé")["ids"] == [1, 2]
    assert "cannot read 'è'" in minnow("tokenize", bundle, "aè", expect=1).stderr


def test_deepseeks_tokens_are_spelt_as_its_template_spells_them(minnow, old_bundle):
    template = "{{ bos_token }}<｜User｜>{{ messages[0].content }}"
    bundle = old_bundle(jinja={"chat_template": template, "bos": "<｜begin▁of▁sentence｜>"})
    added = [b"<|end_of_sentence|>", b"<|begin_of_sentence|>", b"<|User|>"]
    write_ranks(bundle, [*(bytes([byte]) for byte in range(256)), *added], [256, 257, 258])
    assert prompt_of(minnow, bundle, TALK[1:2])[1] == [257, 258, ord("A")]


def test_gemma_3s_uncounted_token_is_its_placeholder(minnow, old_bundle):
    bundle = old_bundle()
    pieces = [f"{files.to_base64(piece)} 0.0 1" for piece in (b"<eos>", b"<start_of_image>", b"a")]
    files.write_lines(bundle / "tokenizer.txt", 0, [0, 1, 3], [4, *pieces])
    assert minnow.json("tokenize", bundle, "<start_of_image><image_soft_token>")["ids"] == [1, 3]
    files.write_lines(bundle / "tokenizer.txt", 0, [0, 1], [5, *pieces])
    assert "truncated" in minnow("tokenize", bundle, "a", expect=1).stderr


@pytest.mark.parametrize("name", ["qwen2-v30", "llama-v30", "gemma3-v32"])
def test_ids_of_old_exports(minnow, shared, name):
    folder = shared / "families" / name
    samples = json.loads((folder / "expected.json").read_text())["tokenizer"]
    found = [minnow.json("tokenize", folder, stdin=sample["text"])["ids"] for sample in samples]
    assert found == [sample["ids"] for sample in samples]
