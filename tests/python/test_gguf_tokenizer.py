"""The tokenizers and templates in GGUF files, against `tokenizers` and `sentencepiece`."""

import io
import json

import pytest
import sentencepiece
from gguf_files import Model, byte_level_keys, from_checkpoint
from tiny_models import tiny_checkpoint
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

TEXT = (
    "  I'VE said it's 1234567 or 3.14,  isn't it?\n\n\tdef camelCase(x):  return x+1 \r\n"
    "naïve cafe\u0301 नमस्ते 你好，世界 🙂 end  "
)
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?%s+|%s| ?[^\s%s\p{N}]+[\r\n]*"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"


def split_at(pattern):
    bytes_alone = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return [pre_tokenizers.Split(Regex(pattern + SPACES), "isolated"), bytes_alone]


GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
SPLITTERS = {
    "gpt-2": [GPT2],
    "smollm": [pre_tokenizers.Digits(individual_digits=True), GPT2],
    "llama-bpe": split_at(WORDS % (r"\p{L}", r"\p{N}{1,3}", r"\p{L}")),
    "qwen2": split_at(WORDS % (r"\p{L}", r"\p{N}", r"\p{L}")),
    "qwen35": split_at(WORDS % (r"[\p{L}\p{M}]", r"\p{N}", r"\p{L}\p{M}")),
}


def ids_of(minnow, keys, folder, text):
    path = Model("llama", keys).save(folder / "a.gguf")
    return minnow.json("tokenize", path, stdin=text)["ids"]


@pytest.mark.parametrize("name", SPLITTERS)
def test_byte_level(minnow, tmp_path, name):
    # Trained on whole texts, its merges cross every edge at which a splitter may cut.
    tokenizer = Tokenizer(models.BPE(ignore_merges=name == "llama-bpe"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=420, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([TEXT[at : at + 5] for at in range(len(TEXT))], trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(SPLITTERS[name])
    tokenizer.add_special_tokens(["<|im_end|>"])
    tokenizer.add_tokens(["<think>"])
    keys = byte_level_keys(json.loads(tokenizer.to_str()), 448, name)
    text = f"{TEXT}<|im_end|> a<think>b[PAD440]"
    assert ids_of(minnow, keys, tmp_path, text) == tokenizer.encode(text).ids
    if name == "llama-bpe":  # As Ollama may write it.
        tokenizer.add_special_tokens(["<|start_header_id|>"])
        keys = byte_level_keys(json.loads(tokenizer.to_str()), 448, "default")
        assert ids_of(minnow, keys, tmp_path, text) == tokenizer.encode(text).ids


@pytest.mark.parametrize("space_prefix", [True, False])
def test_sentencepiece(minnow, tmp_path, space_prefix):
    stored = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([TEXT[:60], TEXT[20:85]] * 4),
        model_writer=stored,
        model_type="bpe",
        vocab_size=340,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=space_prefix,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=stored.getvalue())
    ids = range(pieces.vocab_size())
    keys = {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [pieces.id_to_piece(n) for n in ids],
        "tokenizer.ggml.scores": [pieces.get_score(n) for n in ids],
        "tokenizer.ggml.token_type": [2, 3, 3] + [6 if pieces.is_byte(n) else 1 for n in ids[3:]],
    }
    if not space_prefix:
        keys["tokenizer.ggml.add_space_prefix"] = False
    expected = [*pieces.encode(TEXT), pieces.eos_id(), *pieces.encode("said")]
    assert ids_of(minnow, keys, tmp_path, f"{TEXT}</s>said") == expected


@pytest.fixture
def model(bin_dir, tmp_path):
    return from_checkpoint(tiny_checkpoint(bin_dir, tmp_path / "source"))


def prompt_of(minnow, model, folder, message="Hi"):
    reply = minnow.json("run", model.save(folder / "a.gguf"), message, "--max-tokens", 1)
    return "".join(model.keys["tokenizer.ggml.tokens"][number] for number in reply["prompt_ids"])


@pytest.mark.parametrize("start", ["{{ bos_token }}", "<|begin_of_text|>", ""])
def test_a_chat_has_one_bos(minnow, model, tmp_path, start):
    model.keys["tokenizer.chat_template"] = start + "{{ messages[0].content + eos_token }}"
    assert prompt_of(minnow, model, tmp_path) == "<|begin_of_text|>Hi<|eot_id|>"


def test_a_file_with_no_template_is_framed_by_its_tokens(minnow, model, tmp_path):
    expected = prompt_of(minnow, model, tmp_path)
    del model.keys["tokenizer.chat_template"]
    assert prompt_of(minnow, model, tmp_path) == expected


def test_a_users_word_with_no_row_stays_text(minnow, model, tmp_path):
    expected = prompt_of(minnow, model, tmp_path, "<image_soft_token>")
    model.keys["tokenizer.ggml.tokens"].append("<image_soft_token>")
    model.keys["tokenizer.ggml.token_type"].append(4)
    assert prompt_of(minnow, model, tmp_path, "<image_soft_token>") == expected


def test_a_typed_control_token_stays_text_even_if_the_file_calls_it_ordinary(
    minnow, model, tmp_path
):
    end = model.keys["tokenizer.ggml.eos_token_id"]
    model.keys["tokenizer.ggml.token_type"][end] = 1
    path = model.save(tmp_path / "a.gguf")
    assert minnow.json("run", path, "<|eot_id|>", "--max-tokens", 1)["prompt_ids"].count(end) == 1


@pytest.mark.parametrize("key", ["eos_token_id", "eot_token_id", "eom_token_id", "eos_token_ids"])
def test_each_stated_end_token_stops_a_reply(minnow, model, tmp_path, key):
    words = ["--prompt-ids", "1,2,3", "--temperature", 0, "--max-tokens", 4]
    first = minnow.json("run", model.save(tmp_path / "a.gguf"), *words)["ids"][0]
    model.keys[f"tokenizer.ggml.{key}"] = [first] if key.endswith("s") else first
    reply = minnow.json("run", model.save(tmp_path / "b.gguf"), *words)
    assert (reply["text"], reply["finish_reason"]) == ("", "stop")
